# frozen_string_literal: true

RSpec.describe "A faulty kernel", :simulator do
  path = File.join(__dir__, "faults.cu")
  program = nil

  let(:faulty) { program ||= CudaGraph.load(path) }

  define_method(:line_marked) { |marker| File.readlines(path).index { |line| line.end_with?("// #{marker}\n") } + 1 }

  def zeros(length = 4) = CudaGraph::Buffer.new(length, dtype: :int32)

  def graph_of(name, *args, **options)
    capture do |stream|
      add(stream, zeros, 1)
      stream.launch(faulty[name], *args, grid: 4, block: 64, label: "suspect", **options)
    end
  end

  def run(...) = graph_of(...).instantiate.run

  def fault_in(name, problem, thread: 37)
    place = "faults.cu:#{line_marked(name)}, block (2,0,0), thread (#{thread},0,0)"
    raise_error(CudaGraph::KernelFault, a_string_including("kernel #{name} #{problem}", place, 'node 1 "suspect"'))
  end

  describe "that goes out of bounds" do
    it "is caught writing past the end of a buffer" do
      expect { run(:write_at, zeros, 4) }
        .to fault_in(:write_at, "wrote 4 bytes at offset 16 of a 16-byte int32 buffer (argument 1)")
    end

    it "is caught writing before the start of a buffer" do
      expect { run(:write_at, zeros, -1) }.to fault_in(:write_at, "wrote 4 bytes at offset -4 of a 16-byte")
    end

    it "is caught reading" do
      expect { run(:read_at, zeros, 1000, zeros) }.to fault_in(:read_at, "read 4 bytes at offset 4000 of a 16-byte")
    end

    it "is reported at its own call of atomicAdd, not inside CUDA's header" do
      expect { run(:add_at, zeros, 4) }.to fault_in(:add_at, "atomically updated 4 bytes at offset 16")
    end

    it "is caught in constant memory" do
      expect { run(:read_constant, 4, zeros) }
        .to fault_in(:read_constant, "read 4 bytes at offset 16 of a 16-byte __constant__ variable")
    end

    it "is caught in a shared variable" do
      expect { run(:write_shared, 64, zeros) }
        .to fault_in(:write_shared, "wrote 4 bytes at offset 256 of a 256-byte shared variable `tile`")
    end

    it "is caught in dynamic shared memory" do
      expect { run(:write_dynamic_shared, 4, shared_memory: 16) }
        .to fault_in(:write_dynamic_shared, "wrote 4 bytes at offset 16 of a 16-byte dynamic shared array")
    end

    it "is caught in a local array" do
      expect { run(:write_local, 8, zeros) }.to fault_in(:write_local, "wrote 4 bytes at offset 32 of a 32-byte stack")
    end

    it "is left alone at the last element" do
      data = zeros
      run(:write_at, data, 3)
      expect(data.to_a).to eq [0, 0, 0, 1]
    end
  end

  describe "that uses a bad pointer" do
    it "is caught when it is misaligned" do
      problem = "read 16 bytes at offset 4 of a 32-byte int32 buffer (argument 1), which is not aligned to 16 bytes"
      expect { run(:read_vector, zeros(8), 1, CudaGraph::Buffer.new(16)) }.to fault_in(:read_vector, problem)
    end

    it "is caught when it is null" do
      expect { run(:write_at, nil, 0) }.to fault_in(:write_at, "wrote 4 bytes through a null pointer")
    end

    it "is caught when its buffer has been destroyed" do
      target = zeros
      graph = graph_of(:follow_pointer, CudaGraph::Buffer.from([target.address], dtype: :uint64))
      target.destroy!
      CudaGraph::Device.current.synchronize
      expect { graph.instantiate.run }
        .to fault_in(:follow_pointer, "wrote 4 bytes at offset 0 of a 16-byte int32 buffer that has been freed")
    end

    it "is caught when the kernel itself has freed it" do
      expect { run(:use_after_free, zeros) }
        .to fault_in(:use_after_free, "read 4 bytes at offset 0 of a 4-byte block from malloc that has been freed")
    end
  end

  describe "that synchronises wrongly" do
    it "is caught at a barrier that cannot complete" do
      problem = "waits at barrier 1, which cannot complete: 32 of 64 threads reached it"
      expect { run(:wait_for_too_many) }.to fault_in(:wait_for_too_many, problem, thread: 32)
    end

    it "is caught at a shuffle that the rest of the warp skips" do
      expect { run(:skip_a_shuffle, zeros) }
        .to fault_in(:skip_a_shuffle, "waits in a shuffle with mask 0xffffffff, which lanes 0xffffffdf never reach")
    end

    it "is caught in a shared-memory race, with both threads and both lines" do
      problem = "read 4 bytes at offset 0 of a 4-byte shared variable `cell`, " \
                "which thread (3,0,0) wrote at faults.cu:#{line_marked("the racing write")}"
      expect { run(:forget_a_barrier, zeros) }.to fault_in(:forget_a_barrier, problem)
    end
  end

  describe "that stops itself" do
    it "reports the text of a failed assertion" do
      expect { run(:fail_an_assertion, 37) }
        .to fault_in(:fail_an_assertion, "failed the assertion `threadIdx.x < limit`")
    end

    it "reports a trap" do
      expect { run(:give_up) }.to fault_in(:give_up, "executed a trap")
    end

    it "reports a stack overflow" do
      expect { run(:recurse, 5000, zeros) }.to fault_in(:recurse, "overflowed its stack")
    end
  end

  describe "that never ends" do
    around do |example|
      budget = CudaGraph.simulator.budget
      CudaGraph.simulator.budget = 10_000
      example.run
    ensure
      CudaGraph.simulator.budget = budget
    end

    it "stops at the budget" do
      expect { run(:spin, zeros) }.to fault_in(:spin, "was still running")
    end

    it "stops at the budget in a while_loop, and says how to raise it" do
      condition = ints(1)
      graph = capture { |stream| stream.while_loop(condition, label: "forever") { |body| body.memset(condition, 1) } }
      parts = ["a while loop did not end", "10000 instructions", "CudaGraph.simulator.budget=", 'node 0 "forever"']
      expect { graph.instantiate.run }.to raise_error(CudaGraph::KernelFault, a_string_including(*parts))
    end

    it "points at the loop when the budget runs out in one of its kernels, and only then" do
      sums = ints(*[0] * 4096)
      graph = capture { |stream| stream.while_loop(ints(1)) { |body| add(body, sums, 1) } }
      expect { graph.instantiate.run }.to raise_error(CudaGraph::KernelFault, /still running/) { |fault|
        expect(fault.message[/had taken (\d+) turns.*sets its condition to 0/, 1].to_i).to be_within(1).of(sums[0])
      }
      expect { run(:spin, zeros) }.to raise_error(CudaGraph::KernelFault, /\A(?!.*turns)/m)
    end

    it "is told from a long one by a larger budget" do
      count = ints(20_000)
      countdown = capture { |stream| stream.while_loop(count) { |body| add(body, count, -1) } }.instantiate
      expect { countdown.run }.to raise_error(CudaGraph::KernelFault, /10000 instructions/)
      CudaGraph.simulator.budget = 100_000_000
      countdown.run
      expect(count.to_a).to eq [0]
    end
  end

  # The kernel goes on running afterwards, so each of these has a process of its own.
  describe "that is being waited for" do
    let(:spinning) { <<~RUBY }
      require "timeout"
      CudaGraph.simulator.budget = 2**62
      stream = CudaGraph.load(#{path.inspect})[:spin].launch(Buffer.new(1, dtype: :int32), grid: 4, block: 64)
    RUBY

    it "gives way to Timeout" do
      expect(output_of(<<~RUBY)).to eq "timed out, completed: false\n"
        #{spinning}
        begin
          Timeout.timeout(0.2) { stream.synchronize }
        rescue Timeout::Error
          puts "timed out, completed: \#{stream.completed?}"
        end
      RUBY
    end

    it "gives way to Ctrl-C" do
      expect(output_of(<<~RUBY)).to eq "interrupted, completed: false\n"
        #{spinning}
        trap("INT", "DEFAULT")
        begin
          Thread.new do
            Thread.pass until Thread.main.stop?
            Process.kill("INT", Process.pid)
          end
          stream.synchronize
        rescue Interrupt
          puts "interrupted, completed: \#{stream.completed?}"
        end
      RUBY
    end
  end

  describe "with an unsupported instruction" do
    it "raises UnsupportedError with the instruction and its lines" do
      ptx_line = faulty.ptx.lines.index { |line| line.include?("txq") } + 1
      parts = ["kernel texture_width", "`txq.width.b32` (PTX line #{ptx_line})",
               "faults.cu:#{line_marked(:texture_width)},", 'node 1 "suspect"']
      expect { run(:texture_width, true, zeros(64)) }
        .to raise_error(CudaGraph::UnsupportedError, a_string_including(*parts))
    end

    it "runs as long as no thread reaches it" do
      expect { run(:texture_width, false, zeros(64)) }.not_to raise_error
    end
  end

  describe "once it has faulted" do
    it "is traced to the line of Ruby that captured it", :source_lines do
      graph = capture { |stream| stream.launch(faulty[:give_up], grid: 4, block: 64) }
      line = __LINE__ - 1
      expect { graph.instantiate.run }
        .to raise_error(CudaGraph::KernelFault, a_string_ending_with("faults_spec.rb:#{line}"))
    end

    it "raises at the next wait when it was launched outside a graph" do
      data = zeros
      faulty[:write_at].launch(data, 4, grid: 4, block: 64)
      expect { data.to_a }.to raise_error(CudaGraph::KernelFault, /write_at wrote 4 bytes at offset 16/)
    end

    it "keeps the nodes after it from running" do
      data = ints(0)
      graph = graph_of(:give_up)
      graph.capture(after: "suspect") { |stream| add(stream, data, 1) }
      expect { graph.instantiate.run }.to fault_in(:give_up, "executed a trap")
      expect(data.to_a).to eq [0]
    end

    it "leaves the executable and its buffers fit for more work" do
      data = zeros
      executable = graph_of(:write_at, data, CudaGraph.param(:index, 4)).instantiate
      expect { executable.run }.to raise_error(CudaGraph::KernelFault)
      executable.set(index: 1).run
      add(CudaGraph::Stream.default, data, 10)
      expect(data.to_a).to eq [10, 11, 10, 10]
    end
  end

  describe "that is debugged with printf" do
    it "prints each thread's line to standard output" do
      expect { faulty[:report].launch(2.5, threads: 2).synchronize }.to output(<<~TEXT).to_stdout_from_any_process
        thread 0 of 2:  2.50 text a 0xff -1099511627776%
        thread 1 of 2:  2.50 text b 0xff -1099511627776%
      TEXT
    end

    it "prints what came before the fault" do
      expect { faulty[:report_and_give_up].launch(threads: 1).synchronize }
        .to raise_error(CudaGraph::KernelFault).and output("last words\n").to_stdout_from_any_process
    end
  end
end
