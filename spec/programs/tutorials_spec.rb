# frozen_string_literal: true

RSpec.describe "Whole programs, as tutorials write them", :nvcc do
  def tutorial(name) = CudaGraph.load(File.join(__dir__, "tutorials", "#{name}.cu"), compiler: :nvcc)

  def buffer(values, dtype) = CudaGraph::Buffer.from(values.to_a, dtype:)

  def zeros(length, dtype = :float32) = CudaGraph::Buffer.new(length, dtype:)

  def near(values, tolerance) = match(values.map { |value| be_within(tolerance).of(value) })

  def numbers(count, range = -9..9) = Array.new(count) { random.rand(range) }

  let(:random) { Random.new(16) }

  it "adds vectors" do
    a, b = Array.new(2) { numbers(300) }
    tutorial(:vector_add)[:vectorAdd].launch(floats(*a), floats(*b), c = zeros(300), 300, threads: 300)
    expect(c.to_a).to eq(a.zip(b).map(&:sum))
  end

  it "strides over a grid" do
    tutorial(:grid_stride)[:saxpy].launch(200, 3, floats(*1..200), y = floats(*[5] * 200), grid: 2, block: 32)
    expect(y.to_a).to eq((1..200).map { |x| (3 * x) + 5 })
  end

  it "multiplies matrices in tiles, by the instance that main launches" do
    a, b = Array.new(2) { numbers(400) }
    program = tutorial(:tiled_matmul)
    expect(program.kernel_names).to eq(["matmul<16>"])
    program["matmul<16>"].launch(floats(*a), floats(*b), c = zeros(400), 20, grid: [2, 2], block: [16, 16])
    pairs = a.each_slice(20).to_a.product(b.each_slice(20).to_a.transpose)
    expect(c.to_a).to eq(pairs.map { |row, column| row.zip(column).sum { |x, y| x * y } })
  end

  it "transposes" do
    out = zeros(40 * 35, :int32)
    tutorial(:transpose)[:transpose].launch(out, ints(*1..1400), 40, 35, grid: [2, 2], block: [32, 8])
    expect(out.to_a).to eq((1..1400).each_slice(40).to_a.transpose.flatten)
  end

  it "reduces, in each type that main asks for" do
    program = tutorial(:reduction)
    sums = { "int" => :int32, "double" => :float64 }.map do |type, dtype|
      sum = zeros(1, dtype)
      program["reduce<#{type}>"].launch(buffer(1..500, dtype), sum, 500, grid: 4, block: 128, shared_memory: 1024)
      sum[0]
    end
    expect(sums).to eq([125_250] * 2)
  end

  it "counts letters" do
    text = "a graph is captured once, and replayed many times" * 3
    counts = zeros(26, :uint32)
    tutorial(:histogram)[:histogram].launch(buffer(text.bytes, :uint8), text.size, counts, grid: 2, block: 32)
    expect(counts.to_a).to eq(("a".."z").map { |letter| text.count(letter) })
  end

  it "scans" do
    values = numbers(128)
    tutorial(:prefix_sum)[:scan].launch(data = ints(*values), 128, threads: 64, shared_memory: 512)
    expect(data.to_a).to eq(Array.new(128) { |index| values.take(index).sum })
  end

  it "convolves with a mask in constant memory" do
    program = tutorial(:convolution)
    program.global(:mask, dtype: :float32).write(mask = [1, 2, 3, 4, 5])
    values = numbers(50)
    program[:convolve].launch(floats(*values), out = zeros(50), 50, threads: 50)
    expect(out.to_a).to eq([0, 0, *values, 0, 0].each_cons(5).map { |near| near.zip(mask).sum { |x, w| x * w } })
  end

  it "turns an image gray" do
    image = numbers(4 * 60, 0..255)
    gray = zeros(60, :uint8)
    tutorial(:grayscale)[:grayscale].launch(buffer(image, :uint8), gray, 10, 6, grid: [2, 1], block: [8, 8])
    expect(gray.to_a).to eq(image.each_slice(4).map { |r, g, b, _| ((77 * r) + (150 * g) + (29 * b)) >> 8 })
  end

  it "draws the Mandelbrot set" do
    tutorial(:mandelbrot)[:mandelbrot].launch(steps = zeros(96, :int32), 0.25, 20, grid: [12, 8], block: 1)
    expected = [*0...8].product([*0...12]).map do |y, x|
      c = Complex(-2 + (x * 0.25), -1 + (y * 0.25))
      Enumerator.produce(0) { |z| (z * z) + c }.first(20).take_while { |z| z.abs2 <= 4 }.size
    end
    expect(steps.to_a).to eq(expected)
  end

  it "sums the pull of bodies" do
    bodies = Array.new(12) { [*numbers(3), random.rand(1..3)] }
    tutorial(:n_body)[:accelerate].launch(floats(*bodies.flatten), out = zeros(36), 12, threads: 12)
    expected = bodies.product([0, 1, 2]).map do |own, axis|
      bodies.sum { |it| it[3] * (it[axis] - own[axis]) / (((0..2).sum { |k| (it[k] - own[k])**2 } + 0.01)**1.5) }
    end
    expect(out.to_a).to near(expected, 1e-5)
  end

  it "takes a softmax with cooperative groups" do
    rows = Array.new(3) { numbers(50) }
    tutorial(:softmax)[:softmax].launch(out = zeros(150), floats(*rows.flatten), 50, grid: 3, block: 32)
    expect(out.to_a).to near(rows.flat_map { |row| row.map { |x| 1 / row.sum { |y| Math.exp(y - x) } } }, 1e-6)
  end

  it "computes GELU in half precision" do
    inputs = (-16...16).map { |step| step / 8.0 }
    tutorial(:gelu_half)[:gelu_half].launch(values = buffer(inputs, :float16), 16, threads: 16)
    expect(values.to_a).to near(inputs.map { |x| x * (1 + Math.erf(x / Math.sqrt(2))) / 2 }, 2e-3)
  end

  it "sorts, by a graph of launches" do
    step = tutorial(:bitonic_sort)[:compareAndSwap]
    values = ints(*unsorted = numbers(128, 0..999))
    replay do
      (1..7).each { |run| (0...run).reverse_each { |gap| step.launch(values, 1 << gap, 1 << run, threads: 128) } }
    end
    expect(values.to_a).to eq(unsorted.sort)
  end

  it "relaxes a plate until its temperature is linear" do
    relax = tutorial(:heat)[:relax]
    linear = [*0...5].product([*0...5]).map { |y, x| (10 * y) + x }
    edges = linear.map { |value| value.divmod(10).all?(1..3) ? 0 : value }
    plates = Array.new(2) { buffer(edges, :float64) }
    graph = capture { plates.permutation { |now, later| relax.launch(now, later, 5, grid: 1, block: [8, 8]) } }
    graph.instantiate.launch(times: 40)
    expect(plates.first.to_a).to near(linear, 1e-9)
  end

  it "estimates pi with cuRAND", :curand do
    program = tutorial(:monte_carlo)
    program[:throwDarts].launch(7, 100, threads: 256)
    expect(4.0 * program.global(:hits, dtype: :uint64)[0] / 25_600).to be_within(0.04).of(Math::PI)
  end

  it "multiplies by a sparse matrix" do
    matrix = [ints(0, 2, 2, 5), ints(0, 2, 0, 1, 2), floats(1, 2, 3, 4, 5)]
    y = floats(9, 9, 9)
    tutorial(:sparse_product)["sparse::multiply"].launch(3, *matrix, floats(1, 10, 100), y, threads: 3)
    expect(y.to_a).to eq([201, 0, 543])
  end

  it "prices options" do
    spots = [80, 100, 120]
    tutorial(:black_scholes)[:price].launch(prices = zeros(3, :float64), buffer(spots, :float64), 100, 1, 3, threads: 3)
    normal = ->(x) { (1 + Math.erf(x / Math.sqrt(2))) / 2 }
    expected = spots.map do |spot|
      d = (Math.log(spot / 100.0) + 0.065) / 0.3
      (spot * normal[d]) - (100 * Math.exp(-0.02) * normal[d - 0.3])
    end
    expect(prices.to_a).to near(expected, 1e-10)
  end

  it "finds each point's nearest centre" do
    points, centres = [40, 4].map { |count| Array.new(count) { Complex(*numbers(2, -1.0..1.0)) } }
    inputs = [points, centres].map { |list| floats(*list.flat_map(&:rectangular)) }
    tutorial(:nearest_centre)[:assign].launch(*inputs, labels = zeros(40, :int32), 40, 4, threads: 40)
    expect(labels.to_a).to eq(points.map { |point| (0..3).min_by { |index| (point - centres[index]).abs } })
  end

  it "compacts by votes" do
    values = numbers(70, 0..(1 << 40))
    out = zeros(70, :int64)
    tutorial(:compaction)[:keepOdd].launch(buffer(values, :int64), out, count = ints(0), 70, threads: 32)
    expect(out.to_a.take(count[0])).to eq(values.select(&:odd?))
  end
end
