# frozen_string_literal: true

require "pathname"
require_relative "saving_helpers"

RSpec.describe CudaGraph::Safetensors do
  include SavingHelpers

  let(:model) do
    { "ids" => ["I64", [1, 3], [0, -1, 2**40].pack("q<*")], "mask" => ["BOOL", [3], "\1\0\1"],
      "scale" => ["F32", [], [0.5].pack("e")], "none" => ["F16", [0, 4], ""],
      "größe" => ["BF16", [2], [0x3F80, 0xC000].pack("v*")] }
  end

  def load_bytes(bytes) = File.binwrite(path, bytes) && described_class.load(path)

  def refusal_of(bytes)
    load_bytes(bytes)
  rescue CudaGraph::FormatError => e
    e.message.delete_prefix("#{path} ")
  end

  it "loads scalars, empty tensors, ids, masks and bfloat16 from a file with metadata and no alignment" do
    loaded = load_bytes(pack_tensors(model, { format: "pt" })).transform_values { |it| [it.dtype, it.to_a] }
    expect(loaded).to eq("ids" => [:int64, [0, -1, 2**40]], "mask" => [:uint8, [1, 0, 1]], "scale" => [:float32, [0.5]],
                         "none" => [:float16, []], "größe" => [:bfloat16, [1.0, -2.0]])
    expect(described_class.shapes(Pathname(path))).to eq(model.transform_values { |_, shape| shape })
  end

  it "gives buffers that kernels use, and that are destroyed one by one" do
    tensors = load_bytes(pack_tensors(%w[a b c].to_h { |name| [name, ["I32", [3], [1, 2, 3].pack("l<*")]] }))
    tensors["a"].destroy!
    replay { |stream| add(stream, tensors["b"], 10) }
    expect([tensors["b"].to_a, tensors["c"].to_a, tensors["c"].address % 256]).to eq([[11, 12, 13], [1, 2, 3], 0])
  end

  it "writes every dtype, with shapes, the widest first" do
    names = { uint8: "U8", int8: "I8", uint16: "U16", int16: "I16", float16: "F16", bfloat16: "BF16", uint32: "U32",
              int32: "I32", float32: "F32", uint64: "U64", int64: "I64", float64: "F64" }
    buffers = names.to_h { |dtype, _| [dtype, CudaGraph::Buffer.from([1, 2, 3], dtype:)] }
    described_class.save(path, buffers, shapes: { "int8" => [3, 1] })
    tensors, = unpack_tensors(File.binread(path))
    expected = names.to_h do |dtype, name|
      [dtype.name, [name, dtype == :int8 ? [3, 1] : [3], buffers[dtype].to_binary]]
    end
    expect([tensors, File.binread(path).unpack1("Q<") % 8]).to eq([expected, 0])
    expect(tensors.values.map { |*, bytes| bytes.bytesize }.uniq).to eq([24, 12, 6, 3])
    expect(described_class.load(path).values.map(&:to_a)).to all(eq([1, 2, 3]))
  end

  it "saves slices and pinned buffers as queued work leaves them" do
    values = ints(1, 2, 3)
    stream = CudaGraph::Stream.new
    stream.host { sleep 0.05 }
    add(stream, values, 10)
    described_class.save(path, { part: values.slice(1, 2), pinned: pinned_ints(7) }, shapes: { pinned: [] })
    expect(described_class.load(path).transform_values(&:to_a)).to eq("part" => [12, 13], "pinned" => [7])
  end

  it "carries tensors of many pieces, over several blocks of memory" do
    random = Random.new(1)
    contents = [(33 << 20) + 5, 3, 2 << 20, (5 << 20) - 1].to_h { |size| ["t#{size}", random.bytes(size)] }
    described_class.save(path, contents.transform_values { |bytes| CudaGraph::Buffer.from(bytes, dtype: :uint8) })
    loaded = described_class.load(path)
    expect(contents.map { |name, bytes| loaded[name].to_binary == bytes }).to all(be(true))
  end

  it "names what a file is instead" do
    whole = pack_tensors(model)
    {
      "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 90868376\n" => /Git LFS pointer.*git lfs pull/,
      "PK\3\4#{"\0" * 60}" => /zip archive.*PyTorch/, "\x80\x02\x8A\x0Al\xFC\x9CF\xF9 j\xA8P\x19." => /a pickle/,
      "<!DOCTYPE html><html>" => /HTML/, '{"metadata": {}, "weight_map": {}}' => /index of a sharded model/,
      "" => /is empty/, whole[0, 5] => /cut short/, whole[0, 40] => /cut short/, whole.chop => /cut short.*describes/,
      "#{whole}\n" => /too long/, whole.sub("[1,3]", "[1,4]") => /damaged.*invalid shape/,
      pack_tensors({ "w" => ["F8_E4M3", [2], "ab"] }) => /"w" as F8_E4M3/,
      container({ w: { dtype: "U8", shape: [2**40, 2**40], data_offsets: [0, 0] } }) => /damaged.*overflow/
    }.each { |bytes, message| expect(refusal_of(bytes)).to match(message) }
  end

  it "refuses a header over the limit, a folder, a pipe and a missing file" do
    File.binwrite(path, "#{[17 << 20].pack("Q<")}{") && File.truncate(path, 18 << 20)
    File.mkfifo("#{folder}/pipe")
    expect { described_class.shapes(path) }.to raise_error(CudaGraph::FormatError, /over the limit of 16 MiB/)
    expect { described_class.load(folder) }.to raise_error(Errno::EISDIR, /is a folder/)
    expect { described_class.load("#{folder}/pipe") }.to raise_error(ArgumentError, /is a pipe/)
    expect { described_class.load("#{folder}/nothing") }.to raise_error(Errno::ENOENT, /nothing/)
  end

  it "refuses what cannot be saved, and leaves the old file" do
    File.write(path, "old")
    x = ints(1, 2)
    [[{ x: }, { x: [3] }, /shape \[3\] does not suit "x"/], [{ x: }, { y: [2] }, /no buffer has that name/],
     [{ x:, "x" => x }, {}, /two buffers are named "x"/], [{ __metadata__: x }, {}, /cannot be named/]]
      .each do |buffers, shapes, message|
        expect { described_class.save(path, buffers, shapes:) }.to raise_error(ArgumentError, message)
      end
    expect { described_class.save("#{folder}/no/file", { x: }) }.to raise_error(Errno::ENOENT)
    expect([File.read(path), Dir.children(folder)]).to eq(["old", ["file.safetensors"]])
  end

  it "replaces a file through its link, keeping its permissions" do
    File.write(path, "old", perm: 0o640)
    File.symlink(path, "#{folder}/link")
    described_class.save("#{folder}/link", { x: ints(4) })
    described_class.save("#{folder}/new", {})
    expect([described_class.load(path)["x"].to_a, File.symlink?("#{folder}/link")]).to eq([[4], true])
    expect([path, "#{folder}/new"].map { |file| File.stat(file).mode & 0o777 }).to eq([0o640, 0o666 & ~File.umask])
  end

  context "with a large file" do
    before do
      File.binwrite(path, container({ w: { dtype: "U8", shape: [160 << 20], data_offsets: [0, 160 << 20] } }))
      File.truncate(path, File.size(path) + (160 << 20))
    end

    it "holds no second copy" do
      growth = value_from(<<~RUBY)
        Safetensors.save("#{folder}/small", { x: ints(1) })
        before = resident_bytes("VmHWM")
        Safetensors.save("#{folder}/copy", Safetensors.load("#{path}"))
        resident_bytes("VmHWM") - before
      RUBY
      expect(growth).to be < (CudaGraph.backend == :simulator ? 200 : 60) << 20
    end

    it "raises if it is cut while it is read" do
      opened = -> { Dir["/proc/self/fd/*"].any? { |link| File.identical?(link, path) } }
      loader = Thread.new { described_class.load(path) }.tap { |thread| thread.report_on_exception = false }
      Thread.pass until opened.call || !loader.alive?
      File.truncate(path, 4096)
      expect(loader.value["w"].length).to eq(160 << 20)
    rescue CudaGraph::FormatError => e
      expect(e.message).to include("cut short")
    end

    it "leaves the old file, and nothing else, when a save is interrupted" do
      tensors = described_class.load(path)
      File.write(path, "old")
      saver = Thread.new { described_class.save(path, (1..20).to_h { |index| [index.to_s, tensors["w"]] }) }
      Thread.pass until Dir.children(folder).size == 2 || !saver.alive?
      saver.kill.join
      expect([File.read(path, 10), Dir.children(folder)]).to eq(["old", ["file.safetensors"]])
    end
  end
end
