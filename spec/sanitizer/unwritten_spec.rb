# frozen_string_literal: true

require "spec_helper"

RSpec.describe "Memory that nothing wrote", :simulator do
  program = nil
  before do
    program ||= CudaGraph.compile(<<~CUDA, name: "unwritten.cu")
      #include <cuda_pipeline.h>
      __global__ void rotate(int* out) {
        __shared__ int tile[4];
        if (threadIdx.x < 3) tile[threadIdx.x] = 1;
        __syncthreads();
        int next = tile[(threadIdx.x + 1) % 4];
        __syncthreads();
        out[threadIdx.x] = next + 1;
      }
      __global__ void copy(int* to, const int* from) { to[threadIdx.x] = from[threadIdx.x]; }
      __global__ void stage(int* out, const int* from) {
        __shared__ int tile[2];
        __pipeline_memcpy_async(&tile[threadIdx.x], from + threadIdx.x, 4);
        __pipeline_commit();
        __pipeline_wait_prior(0);
        out[threadIdx.x] = tile[threadIdx.x] + 1;
      }
    CUDA
  end

  around { |example| sanitizing(:raise) { example.run } }

  define_method(:own) { |name| program[name] }

  def with_scratch(length = 2, dtype: :int32)
    replay { |stream| stream.scratch(length, dtype:) { |scratch| yield stream, scratch } }
  end

  def be_found(message) = raise_error(CudaGraph::KernelFault, message)

  it "names the read, the use, the thread, the bytes and the node" do
    out = ints(0, 0, 0, 0)
    expect { replay { |stream| stream.launch(own(:rotate), out, threads: 4, label: :turn) } }.to be_found(
      a_string_starting_with(<<~TEXT.chomp)
        kernel rotate gave the program a result computed from an uninitialized value: at unwritten.cu:6, thread (2,0,0) read 4 bytes at offset 12 of a 16-byte shared variable `tile`, which nothing had written
          unwritten.cu:8, block (0,0,0), thread (2,0,0)
          node 0 "turn"
      TEXT
    )
  end

  it "warns under :warn, and lets the kernel finish" do
    out = ints(0, 0, 0, 0)
    run = -> { own(:rotate).launch(out, threads: 4) && out.to_a }
    expect { sanitizing(:off, &run) }.not_to output.to_stderr
    expect { sanitizing(:warn, &run) }.to output(/uninitialized value/).to_stderr
    expect(out.to_a.values_at(0, 1, 3)).to eq([2, 2, 2])
  end

  { "memcpy" => ->(stream, to, from) { stream.memcpy(from:, to:) },
    "kernel" => ->(stream, to, from) { stream.launch(own(:copy), to, from, threads: 2) } }.each do |name, copy|
    it "lets a #{name} copy it to the program, and finds a later use of the copy" do
      out = ints(0, 0)
      with_scratch do |stream, scratch|
        stream.memset(scratch.slice(0, 1), 7)
        instance_exec(stream, out, scratch, &copy)
      end
      add(CudaGraph::Stream.default, out.slice(0, 1), 1)
      expect(out[0]).to eq(8)
      add(CudaGraph::Stream.default, out, 1)
      expect { out.to_a }.to be_found(/offset 4 .* held a copy of unwritten memory\n.*offset 4 of .* scratch/)
    end
  end

  it "takes a write by the program, or by work that is not sanitized, as a value" do
    outs = Array.new(2) { ints(0, 0) }
    with_scratch { |stream, scratch| outs.each { |out| stream.memcpy(from: scratch, to: out) } }
    outs[0].write([1, 2])
    sanitizing(:off) { own(:copy).launch(outs[1], outs[0], threads: 2) }
    expect(outs.map { |out| add(CudaGraph::Stream.default, out, 1) && out.to_a }).to eq([[2, 3], [2, 3]])
  end

  it "allows a result that is computed from it and discarded" do
    out = ints(0)
    with_scratch do |stream, scratch|
      stream.memset(scratch.slice(0, 1), 4) && add(stream, scratch, 1)
      stream.memcpy(from: scratch.slice(0, 1), to: out)
    end
    expect(out.to_a).to eq([5])
  end

  it "starts afresh in each launch" do
    out = ints(0, 0)
    clears = ints(1)
    graph = capture do |stream|
      stream.scratch(2, dtype: :int32) do |scratch|
        stream.if_then(clears) { |body| body.memset(scratch, 3) }
        stream.launch(kernel(:add_from), out, scratch, threads: 2)
      end
    end
    executable = graph.instantiate.run
    clears.write([0])
    expect { executable.run }.to be_found(/scratch buffer \(argument 2\), which nothing had written/)
  end

  it "starts afresh in each turn of a loop that allocates it" do
    out, turns, clears = [0, 2, 1].map { |value| ints(value) }
    graph = capture do |stream|
      stream.while_loop(turns) do |body|
        body.scratch(1, dtype: :int32) do |scratch|
          body.if_then(clears) { |first| first.memset(scratch, 3) && first.memset(clears) }
          body.launch(kernel(:add_from), out, scratch, threads: 1)
        end
        add(body, turns, -1)
      end
    end
    expect { graph.instantiate.run }.to be_found(/nothing had written/)
    expect(turns[0]).to eq(1)
  end

  it "blames the node that used it in an optimized graph" do
    out = ints(0, 0)
    graph = capture do |stream|
      stream.scratch(2, dtype: :int32) do |scratch|
        add(stream, scratch, 1)
        stream.launch(kernel(:add_from), out, scratch, threads: 2, label: :use)
        stream.launch(own(:copy), scratch, ints(1, 2), threads: 2)
      end
    end
    expect { graph.instantiate(optimize: true).run }.to be_found(/kernel add_from .*uninitialized.*"use"/m)
  end

  it "follows it through an asynchronous copy" do
    out = ints(0, 0)
    expect { with_scratch { |stream, scratch| stream.launch(own(:stage), out, scratch, threads: 2) } }
      .to be_found(/`tile`, which held a copy of unwritten memory\n.*unwritten\.cu:13.*scratch buffer/)
  end

  it "finds it in printf" do
    script = <<~RUBY
      show = CudaGraph.compile('__global__ void show(const int* x) { printf("%d", *x); }')[:show]
      Graph.capture { |s| s.scratch(1, dtype: :int32) { |x| s.launch(show, x, threads: 1) } }.instantiate.run
    RUBY
    expect(run_script(script).err).to include("kernel show gave printf or the runtime an uninitialized value")
  end

  it "finds a gemm that adds to it, but not one that replaces it" do
    a = floats(3)
    multiply = lambda do |beta|
      with_scratch(1, dtype: :float32) { |s, c| s.gemm(a, a, c, m: 1, n: 1, k: 1, beta:) && s.memcpy(from: c, to: a) }
    end
    expect(multiply[0] && a.to_a).to eq([9])
    expect { multiply[1] }.to be_found(/gemm used an uninitialized value: it read 4 bytes at offset 0/)
  end

  it "blames a missing barrier, where that is why nothing had written it" do
    kernel = CudaGraph.compile(<<~CUDA)[:reverse]
      __global__ void reverse(int* x) { __shared__ int s[64]; int t = threadIdx.x; s[t] = t; x[t] = s[63 - t] + 1; }
    CUDA
    expect { replay { kernel.launch(ints(*[0] * 64), threads: 64) } }.to be_found(/no barrier between them/)
  end
end
