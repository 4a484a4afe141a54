# frozen_string_literal: true

RSpec.describe CudaGraph::Communicator, :nccl, :subprocess do
  it "describes its rank, and refuses work once it is destroyed" do
    own = described_class.new(id: described_class.unique_id, rank: 0, size: 1)
    expect(own).to have_attributes(rank: 0, size: 1, device: CudaGraph::Device.default, inspect: /rank 0 of 1/)
    own.destroy!
    expect { CudaGraph::Stream.default.broadcast(own, ints(1)) }
      .to raise_error(CudaGraph::InvalidOperationError, "Communicator already destroyed")
  end

  it "has a new binary id for each set of ranks" do
    expect(Array.new(2) { described_class.unique_id }.uniq)
      .to match([have_attributes(bytesize: 128, encoding: Encoding::BINARY)] * 2)
  end

  it "makes an id without using a device, so that the process can fork" do
    expect(value_from("Communicator.unique_id; Process.wait2(fork { ints(1) }).last.success?")).to be(true)
  end

  it "refuses an id with a line end, a rank past the size, and two ranks on one card" do
    id = described_class.unique_id
    expect do
      described_class.new(id: "#{id}\n", rank: 0, size: 1)
    end.to raise_error(ArgumentError, /128 bytes .* has 129/)
    expect { described_class.new(id:, rank: 2, size: 2) }.to raise_error(ArgumentError, /rank: must be within 0..1/)
    expect { described_class.for_devices([0, 0]) }.to raise_error(ArgumentError, /ranks 0 and 1 are both on device 0/)
  end

  describe "with a rank that never joins" do
    def joining_alone(timeout) = "Communicator.new(id: Communicator.unique_id, rank: 0, size: 2, timeout: #{timeout})"

    it "fails at the timeout, and the process goes on" do
      error, next_one = value_from(<<~RUBY)
        [refusal { #{joining_alone(0.5)} }, Communicator.for_devices([0]).first.size]
      RUBY
      expect(error).to be_a(CudaGraph::CommunicatorError)
        .and have_attributes(message: /to join for its timeout of 0.5 s: a rank never came/)
      expect(next_one).to eq(1)
    end

    it "ends the wait for Timeout and for Ctrl-C, and exits while a thread still waits" do
      expect(value_from(<<~RUBY)).to eq([Timeout::Error, Interrupt])
        Thread.new { #{joining_alone(600)} }
        timed = (Timeout.timeout(1) { #{joining_alone(600)} } rescue $!.class)
        Thread.new { sleep(1) && Process.kill(:INT, $$) }
        begin
          #{joining_alone(600)}
        rescue Interrupt => e
          [timed, e.class]
        end
      RUBY
    end
  end

  describe "with a rank that never comes to a collective" do
    it "fails the next wait, once for all that is queued, and then all later use" do
      timeout = CudaGraph.backend == :simulator ? 1 : 8 # NCCL's ranks must also join within it.
      first, after, later = on_ranks(<<~RUBY, timeout:).first
        x = ints(1)
        executable = Graph.capture { |s| 5.times { s.all_reduce(own, x) } }.instantiate.run
        next sleep(#{timeout + 2}) unless rank.zero?

        executable.launch(times: 5)
        [refusal { stream.synchronize }, refusal { stream.synchronize && add(stream, ints(1), 1).synchronize },
         [-> { executable.launch }, -> { stream.broadcast(own, x) }].map { |use| refusal(&use) }]
      RUBY
      expect(first).to be_a(CudaGraph::CommunicatorError)
        .and have_attributes(message: /\Arank 0 of \d waited in all_reduce (.* timeout of #{timeout} s|with no)/)
      expect([after, later.map(&:message)]).to eq([nil, [first.message] * 2])
    end

    it "lets Timeout end the wait, and the collective finish when the rank comes after all" do
      found = on_ranks(<<~RUBY)
        x = ints(1)
        stream.all_reduce(own, ints(0)).synchronize
        sleep 2 unless rank.zero?
        stream.all_reduce(own, x)
        [(Timeout.timeout(0.2) { x[0] } rescue $!.class if rank.zero?), x[0]]
      RUBY
      expect(found.first).to eq([Timeout::Error, rank_count])
    end

    # If the driver's queue filled up first, the launch would return only when the other ranks had gone.
    [1, 50].each do |count|
      it "lets Timeout end the wait for room among replays with #{count} collectives" do
        found = on_ranks(<<~RUBY)
          x = ints(1)
          executable = Graph.capture { |s| #{count}.times { s.all_reduce(own, x) } }.instantiate
          stream.all_reduce(own, x).synchronize
          next sleep(3) unless rank.zero?

          [(Timeout.timeout(0.5) { loop { executable.launch } } rescue $!.class), refusal { stream.completed? }]
        RUBY
        expect(found.first).to eq([Timeout::Error, nil])
      end
    end

    it "exits with the collective still waiting" do
      expect(on_ranks(<<~RUBY, timeout: 600)).to eq([*0...rank_count])
        stream.all_reduce(own, ints(0)).synchronize
        rank.zero? ? stream.all_reduce(own, ints(1)) : sleep(3)
        rank
      RUBY
    end
  end

  describe "with a rank in another process", :gpu do
    let(:id) { described_class.unique_id }

    def beside(source, timeout)
      other = Thread.new { in_process("own = #{joining(id, 1, 30)}; #{source}", env: as_rank(1)) }
      [yield("own = #{joining(id, 0, timeout)};"), other.value]
    end

    it "says that the rank is lost when it is killed between replays" do
      loop = "x = ints(1); executable = Graph.capture { _1.all_reduce(own, x, op: :max) }.instantiate;"
      error, other = beside("#{loop} executable.run(times: 5); Process.kill(:KILL, $$)", 20) do |joined|
        value_from("#{joined} #{loop} refusal { executable.run(times: 1000) }", env: as_rank(0))
      end
      expect(other.status).not_to be_success
      expect(error).to be_a(CudaGraph::CommunicatorError)
        .and have_attributes(message: /\Arank 0 of 2 (has lost the other ranks|waited in all_reduce)/)
    end

    it "gives up the first exchange with a rank that never comes to it" do
      error, = beside("sleep 10", 8) do |joined|
        value_from("#{joined} refusal { Graph.capture { _1.exchange(own, send: ints(1), to: 1) } }", env: as_rank(0))
      end
      expect(error).to be_a(CudaGraph::CommunicatorError).and have_attributes(message: /to connect for an exchange/)
    end
  end
end
