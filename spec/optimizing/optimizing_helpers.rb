# frozen_string_literal: true

module OptimizingHelpers
  KERNELS = File.join(__dir__, "kernels.cu")
  # Two chains this long are worth a branch each.
  LENGTH = 12

  def self.program = @program ||= CudaGraph.load(KERNELS)

  def own(name) = OptimizingHelpers.program[name]

  def cells(length = 4) = CudaGraph::Buffer.from((1..length).to_a, dtype: :uint32)

  def step(stream, buffer, salt = 1, **options) = stream.launch(own(:step), buffer, salt, threads: 4, **options)

  # Its ends are labelled `NAME_first` and `NAME_last`.
  def chain(stream, buffer, name)
    LENGTH.times do |index|
      step(stream, buffer, index, label: { 0 => "#{name}_first", LENGTH - 1 => "#{name}_last" }[index])
    end
  end

  # What `chains` runs of `chain` make of `cells`.
  def stepped(chains)
    (1..4).map { |cell| (0...LENGTH).cycle(chains).reduce(cell) { |x, salt| ((x * 31) + salt) % (2**32) } }
  end

  # Specs about the edges between kernels override it.
  def fuse = true

  def optimized(...) = capture(...).instantiate(optimize: true, fuse:)

  # Two independent chains, a and b, with the block's work captured between them.
  def between_chains(first = cells, second = cells)
    optimized do |stream|
      chain(stream, first, :a)
      yield stream if block_given?
      chain(stream, second, :b)
    end
  end

  def programmatic_card? = CudaGraph::Device.current.compute_capability_major >= 9
end
