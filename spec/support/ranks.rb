# frozen_string_literal: true

# The specs' ranks are all on this machine, so NCCL is kept to its loopback interface.
ENV.update("NCCL_SOCKET_IFNAME" => "lo", "NCCL_IB_DISABLE" => "1", "NCCL_RAS_ENABLE" => "0")

# Runs a script as each of several ranks: three threads on simulated cards, or two processes that share the GPU.
module Ranks
  def self.available?
    CudaGraph::Communicator.unique_id
  rescue CudaGraph::LibraryNotFoundError
    false
  end

  def rank_count = CudaGraph.backend == :simulator ? 3 : 2

  # The value of `source` for each rank. It sees `own`, its `rank` and `size`, and `stream`, its card's default.
  def on_ranks(source, timeout: 30)
    script = <<~RUBY
      work = lambda do |own|
        rank, size, stream = own.rank, own.size, Stream.default
        #{source}
      end
    RUBY
    CudaGraph.backend == :simulator ? in_threads(script, timeout) : in_processes(script, timeout)
  end

  # A script for several simulated cards, whatever the back end of the specs.
  def on_cards(count, source, **options)
    env = { "CUDA_GRAPH_BACKEND" => "simulator", "CUDA_GRAPH_SIMULATE" => (["sm_90"] * count).join(",") }
    value_from(source, env:, **options)
  end

  # The same on the back end of the specs. A lone GPU stands in for two cards by two contexts, or by one for NCCL, which
  # uses only a card's primary context.
  def on_two_cards(source, nccl: false)
    return on_cards(2, source) if CudaGraph.backend == :simulator
    return value_from(source) if CudaGraph::Device.count > 1

    version = CudaGraph.const_get(:Native).find_nccl.last if nccl
    skip "needs two GPUs, or NCCL 2.30 to share one" if nccl && Gem::Version.new(version) < Gem::Version.new("2.30")
    Dir.mktmpdir { |folder| value_from(source, env: two_devices(folder, shares_context: nccl)) }
  end

  # NCCL lets ranks share a card only if it takes them to be on different machines.
  def as_rank(rank) = { "NCCL_HOSTID" => "rank#{rank}" }

  def joining(id, rank, timeout) = "Communicator.new(id: #{id.inspect}.b, rank: #{rank}, size: 2, timeout: #{timeout})"

  private

  # The real driver gets another soname, as a copy, so that the loader can tell the two apart.
  def two_devices(folder, shares_context:)
    real = File.read("/proc/self/maps")[%r{/\S+/libcuda\.so[.\d]*}]
    File.binwrite("#{folder}/libreal.so.1", File.binread(real).sub("libcuda.so.1\0", "libreal.so.1\0"))
    system("cc", "-shared", "-fPIC", "-w", "-DSHARES_CONTEXT=#{shares_context ? 1 : 0}", "-o", "#{folder}/libcuda.so.1",
           "#{Processes::SUPPORT}/two_devices.c", "-Wl,--no-as-needed", "#{folder}/libreal.so.1", exception: true)
    { "LD_LIBRARY_PATH" => [folder, *ENV.fetch("LD_LIBRARY_PATH", nil)].join(":"), "NCCL_MULTI_RANK_GPU_ENABLE" => "1" }
  end

  def in_threads(script, timeout)
    on_cards(rank_count, <<~RUBY)
      #{script}
      communicators = Communicator.for_devices(Device.list, timeout: #{timeout})
      communicators.map { |own| Thread.new { own.device.use { work.call(own) } } }.map(&:value)
    RUBY
  end

  def in_processes(script, timeout)
    id = CudaGraph::Communicator.unique_id
    ranks = Array.new(rank_count) do |rank|
      Thread.new { value_from("#{script}work.call(#{joining(id, rank, timeout)})", env: as_rank(rank), deadline: 100) }
    end
    ranks.each { |rank| rank.report_on_exception = false }.map(&:value)
  end
end

RSpec.configure do |config|
  config.include Ranks
  config.before(:each, :nccl) { skip "needs NCCL" unless Ranks.available? }
end
