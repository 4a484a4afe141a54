# frozen_string_literal: true

require "cuda_graph/minitest"

RSpec.describe "The Minitest support" do
  describe CudaGraph::Assertions do
    let(:test) { Minitest::Test.new("test") }
    let(:x) { ints(0) }
    let(:graph) do
      capture do |stream|
        stream.memset(x, 1, label: :start)
        append(stream, x, 2, label: :next)
        append(stream, x, 3, label: :last)
      end
    end

    def fail_with(message) = raise_error(Minitest::Assertion, message)

    it "passes with the graph first or last, and counts each assertion" do
      [graph, graph.instantiate].each do |subject|
        { assert_nodes: [{ kernel: 1..2, memset: 1 }], assert_launches_kernel: [:append], assert_updatable: [graph],
          assert_runs_before: %i[start last] }.each do |name, expected|
          [[subject, *expected], [*expected, subject]].each { |arguments| test.public_send(name, *arguments) }
        end
      end
      expect(test.assertions).to eq(16)
    end

    it "fails on a graph of another shape, with the caller's message first" do
      expect { test.assert_nodes(graph, kernel: 3) }.to fail_with(/but it has kernel: 2\n  0 memset :start/)
      expect { test.assert_launches_kernel(graph, :append, "once", times: 1) }.to fail_with(/\Aonce\.\n.*does in 2/)
      expect { test.assert_runs_before(graph, :last, :start) }.to fail_with(/it runs after/)
      expect { test.assert_runs_before(graph, :start, :typo) }.to fail_with(/it has no :typo/)
      expect { test.assert_updatable(graph.instantiate, capture { |s| s.memset(x) }) }.to fail_with(/has 1 node/)
    end

    it "compares values as stored, or within a distance" do
      test.assert_holds_values([0.1, Float::NAN], floats(0.1, Float::NAN))
      test.assert_holds_values([1.5], floats(1), within: 0.5)
      expect { test.assert_holds_values([1, 2.5], floats(1, 2), within: 0.4) }.to fail_with(/\[1\] is 2.0, not 2.5/)
    end

    it "judges a graph for another card" do
      large = capture { kernel(:add).launch(x, 1, threads: 1, shared_memory: 65 << 10) }
      test.assert_runs_on("sm_86", large)
      expect { test.assert_runs_on(large, "sm_75") }.to fail_with(/66560 bytes of shared memory/)
    end

    it "finds a race, and skips what needs a GPU", :simulator do
      test.assert_race_free(graph)
      expect { test.assert_race_free(graph.remove_edge(:start, :next)) }.to fail_with(/"start".*"next"/m)
      expect { test.skip_without_gpu }.to raise_error(Minitest::Skip, /needs a real GPU/)
    end

    it "skips only what needs the simulator", :gpu do
      expect(test.skip_without_gpu).to be_nil
      expect { test.assert_race_free(graph) }.to raise_error(Minitest::Skip, /needs the simulator/)
    end

    it "refuses arguments that would check nothing" do
      expect { test.assert_nodes(graph, {}) }.to raise_error(ArgumentError, /no count was given/)
      expect { test.assert_nodes(graph, 3) }.to raise_error(TypeError, /must be a Hash/)
      expect { test.assert_runs_before(graph, :start, nil) }.to raise_error(TypeError, /later node/)
      expect { test.assert_holds_values([0], [0]) }.to raise_error(TypeError, /Buffer/)
      expect { test.assert_holds_values([0], x, within: -1) }.to raise_error(ArgumentError, /not negative/)
    end
  end
end
