# frozen_string_literal: true

require "spec_helper"

RSpec.describe "A kernel's arguments" do
  describe "that are aligned beyond 16 bytes" do
    [16, 32, 64, 128].product(["int* out, Wide wide, int last", "Wide wide, int* out, int last"]).each do |align, list|
      it "arrive whole at an alignment of #{align} in (#{list})" do
        words = align / 4
        read = CudaGraph.compile(<<~CUDA)[:read]
          struct alignas(#{align}) Wide { int words[#{words}]; };
          __global__ void read(#{list}) { out[0] = wide.words[0]; out[1] = wide.words[#{words - 1}]; out[2] = last; }
        CUDA
        out = ints(0, 0, 0)
        args = [out, [*1..words].pack("l*")].rotate(list.start_with?("Wide") ? 1 : 0)
        executable = capture { |s| s.launch(read, *args, CudaGraph.param(:last, 8), threads: 1) }.instantiate
        runs = [-> { read.launch(*args, 7, threads: 1) }, -> { executable.run }, -> { executable.set(last: 9).run }]
        expect(runs.map { |run| run.call && out.to_a }).to eq([7, 8, 9].map { |last| [1, words, last] })
      end
    end
  end

  describe "that hold a buffer's address" do
    let(:program) do
      CudaGraph.compile(<<~CUDA)
        struct Job { int padding; const int* from; };
        struct Span { const int* end; };
        __global__ void by_struct(Job job, int* to) { *to = *job.from; }
        __global__ void by_end(Span span, int* to) { *to = span.end[-1]; }
        __global__ void by_number(unsigned long long from, int* to) { *to = *(const int*)from; }
      CUDA
    end
    let(:to) { ints(0) }

    # Destroys the buffer, and gives its memory every chance to be reused.
    def give_up(buffer)
      buffer.destroy!
      free_memory
      @others = Array.new(16) { ints(-1, -1) }
    end

    {
      "a packed String" => [:by_struct, ->(from) { [0, from.address + 4].pack("Q2") }],
      "a String that points just past the end" => [:by_end, ->(from) { [from.address + 8].pack("Q") }],
      "an Integer" => [:by_number, ->(from) { from.address + 4 }],
      "a param" => [:by_number, ->(from) { CudaGraph.param(:from, from.address + 4) }]
    }.each do |form, (name, argument)|
      it "keep it alive in a graph, through #{form}" do
        graph = capture { |s| s.launch(program[name], argument.call(@from = ints(4, 5)), to, threads: 1) }
        give_up(@from)
        expect(graph.instantiate.run && to[0]).to eq(5)
      end

      it "make rebind refuse that buffer and change nothing, through #{form}" do
        from = ints(4, 5)
        executable = capture do |s|
          s.memset(from, 7)
          s.launch(program[name], argument.call(from), to, threads: 1)
        end.instantiate
        expect { executable.rebind(from => ints(0, 0)) }.to raise_error(ArgumentError, /has its address.*update_node/)
        expect(executable.run && to[0]).to eq(7)
      end
    end

    {
      set: ->(executable, address) { executable.set(from: address) },
      "launch(params:)": ->(executable, address) { executable.launch(params: { from: address }) },
      update_node: ->(executable, address) { executable.update_node(:read, args: [address, to]) }
    }.each do |name, change|
      it "keep it alive when #{name} brings the address" do
        first = CudaGraph.param(:from, ints(1).address)
        executable = capture { |s| s.launch(program[:by_number], first, to, threads: 1, label: :read) }.instantiate
        seen = [2, 3, 4].map do |value|
          instance_exec(executable, (from = ints(value)).address, &change)
          give_up(from)
          executable.run && to[0]
        end
        expect(seen).to eq([2, 3, 4])
      end
    end

    it "keep a wrapper's owner for a queued replay, after set has replaced the address" do
      memory = ints(6)
      owners = ObjectSpace::WeakMap.new
      executable = capture { |s| s.launch(program[:by_number], CudaGraph.param(:from, 0), to, threads: 1) }.instantiate
      holding do
        elsewhere do
          wrapper = CudaGraph::Buffer.wrap(memory.address, 1, dtype: :int32, owner: owners[:owner] = Object.new)
          executable.set(from: wrapper.address).launch.set(from: 0) && wrapper.destroy!
        end
        3.times { GC.start }
        expect(owners.key?(:owner)).to be(true)
      end
      expect(to[0]).to eq(6)
    end

    it "let rebind move the other buffers" do
      from, other = [3, 0].map { |value| ints(value) }
      executable = capture { |s| s.launch(program[:by_number], from.address, to, threads: 1) }.instantiate
      executable.rebind(to => other).run
      expect(to.to_a + other.to_a).to eq([0, 3])
    end
  end
end
