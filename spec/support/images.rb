# frozen_string_literal: true

require "fileutils"

# Makes real images while the specs run, in a folder that lasts for one example.
module Images
  ANSWER = "__global__ void answer(int* x) { *x = 42; }"

  # NVRTC without the gem, which hands out no cubins.
  module Nvrtc
    class << self
      def file = @file ||= CudaGraph.const_get(:Native).find_nvrtc(major).first

      def major = CudaGraph.backend == :cuda ? CudaGraph.const_get(:Native).driver_release.first : 13

      # The PTX and the cubin, or nil if this NVRTC does not know the target.
      def compile(source, target) = (@outputs ||= {})[[source, target]] ||= run(source, "-arch=#{target}\0")

      private

      def call(name, *arguments)
        require "fiddle"
        @library ||= Fiddle.dlopen(file)
        types = arguments.map { |argument| argument.is_a?(Integer) ? Fiddle::TYPE_LONG : Fiddle::TYPE_VOIDP }
        Fiddle::Function.new(@library["nvrtc#{name}"], types, Fiddle::TYPE_INT).call(*arguments).zero?
      end

      def run(source, option)
        call("CreateProgram", handle = [0].pack("J"), "#{source}\0", "k.cu\0", 0, nil, nil)
        program = handle.unpack1("J")
        return [output(program, "PTX").chomp("\0"), output(program, "CUBIN")] if
          call("CompileProgram", program, 1, [option].pack("p"))

        log = output(program, "ProgramLog")
        raise log unless log.include?("--gpu-architecture")
      ensure
        call("DestroyProgram", handle)
      end

      def output(program, name)
        call("Get#{name}Size", program, size = [0].pack("J"))
        ("\0".b * size.unpack1("J")).tap { |bytes| call("Get#{name}", program, bytes) }
      end
    end
  end

  def self.included(group)
    group.let(:folder) { File.realpath(Dir.mktmpdir) }
    group.after { FileUtils.rm_rf(folder) }
  end

  def file(name, text)
    File.join(folder, name).tap do |path|
      FileUtils.mkdir_p(File.dirname(path))
      File.binwrite(path, text)
    end
  end

  def card = CudaGraph::Device.current

  def own_target = "sm_#{card.compute_capability.delete(".")}"

  def answer_of(program, name = :answer) = ints(0).tap { |x| program[name].launch(x, threads: 1) }[0]

  def outputs(source, target) = Nvrtc.compile(source, target) || skip("this NVRTC does not know #{target}")

  def cubin(target, source = ANSWER) = outputs(source, target).last

  # Any supported driver reads version 8.7. A later target keeps the version that it needs.
  def ptx(target, source = ANSWER)
    text = outputs(source, target).first
    target[/\d+/].to_i > 90 ? text : text.sub(/^\.version .*/, ".version 8.7")
  end

  # Lays the parts out as nvcc does. `compression` is nil, :lz4 or :zstd; each stores the bytes as they are.
  def fatbin(*parts, compression: nil)
    body = parts.map { |part| fatbin_entry(part.b, compression) }.join
    [0xBA55ED50, 1, 16, body.bytesize].pack("VvvQ<") + body
  end

  def nvcc(name, source, *options)
    path = File.join(folder, name)
    log, status = Open3.capture2e(Toolchain.nvcc, *options, "-o", path, file("nvcc.cu", source))
    status.success? ? path : raise(log)
  end

  # Runs the cuda_graph command.
  def command(*arguments, env: {})
    env = { "CUDA_GRAPH_BACKEND" => CudaGraph.backend.name }.merge(env)
    exe = File.join(Helpers::ROOT, "exe", "cuda_graph")
    Helpers::Outcome.new(*Open3.capture3(env, RbConfig.ruby, exe, *arguments, chdir: folder))
  end

  private

  def fatbin_entry(part, compression)
    packed = compression ? send(compression, part) : part
    padded = packed + ("\0" * (-packed.bytesize % 8))
    flags = 0x11 | { lz4: 0x2000, zstd: 0x8000 }.fetch(compression, 0)
    sizes = compression ? [packed.bytesize, part.bytesize] : [0, 0]
    kind = part.start_with?("\x7FELF") ? 2 : 1
    [kind, 0x101, 64, padded.bytesize, sizes.first, flags, sizes.last].pack("vvVQ<Vx20Q<x8Q<") + padded
  end

  def lz4(bytes)
    full, rest = (bytes.bytesize - 15).divmod(255)
    [0xF0, *[255] * full, rest].pack("C*") + bytes
  end

  def zstd(bytes) = [0xFD2FB528, 0xA0, bytes.bytesize].pack("VCV") + [(bytes.bytesize << 3) | 1].pack("V").chop + bytes
end
