# frozen_string_literal: true

# Collectives: the verbs, their `add_*` methods, and how a node of this type is read and drawn.
module CudaGraph
  class Stream # :nodoc:
    # Combines the ranks' buffers element by element, and gives every rank the result.
    # @param communicator [Communicator]
    # @param op [:sum, :prod, :min, :max, :avg]
    # @param to [Buffer, nil] by default `buffer` itself
    # @return [Node, self]
    def all_reduce(communicator, buffer, op: :sum, to: nil, label: nil)
      Native.add_work(self, label, :all_reduce, communicator, buffer, op, to)
    end

    # Copies the buffer of rank `root` into those of the others.
    # @return [Node, self]
    def broadcast(communicator, buffer, root: 0, label: nil)
      Native.add_work(self, label, :broadcast, communicator, buffer, root)
    end

    # Gives every rank the `from` of all, one after another in the order of the ranks.
    # @param to [Buffer] `size` times as long as `from`
    # @return [Node, self]
    def all_gather(communicator, from:, to:, label: nil)
      Native.add_work(self, label, :all_gather, communicator, from, to)
    end

    # Combines the ranks' `from` as {#all_reduce} does, and gives each rank its own part of the result.
    # @param from [Buffer] `size` times as long as `to`
    # @return [Node, self]
    def reduce_scatter(communicator, from:, to:, op: :sum, label: nil)
      Native.add_work(self, label, :reduce_scatter, communicator, from, to, op)
    end

    # Sends a buffer to one rank while it receives one from a rank. Only those ranks take part.
    # @param send [Buffer, nil] with `to`, or neither
    # @param to [Integer, nil] a rank
    # @param receive [Buffer, nil] with `from`, or neither
    # @param from [Integer, nil] a rank
    # @return [Node, self]
    def exchange(communicator, send: nil, to: nil, receive: nil, from: nil, label: nil)
      Native.add_work(self, label, :exchange, communicator, send, to, receive, from)
    end
  end

  class Graph # :nodoc:
    # @see Stream#all_reduce
    # @return [Node]
    def add_all_reduce(communicator, buffer, op: :sum, to: nil, after: nil, label: nil)
      Native.add_work([self, after], label, :all_reduce, communicator, buffer, op, to)
    end

    # @see Stream#broadcast
    # @return [Node]
    def add_broadcast(communicator, buffer, root: 0, after: nil, label: nil)
      Native.add_work([self, after], label, :broadcast, communicator, buffer, root)
    end

    # @see Stream#all_gather
    # @return [Node]
    def add_all_gather(communicator, from:, to:, after: nil, label: nil)
      Native.add_work([self, after], label, :all_gather, communicator, from, to)
    end

    # @see Stream#reduce_scatter
    # @return [Node]
    def add_reduce_scatter(communicator, from:, to:, op: :sum, after: nil, label: nil)
      Native.add_work([self, after], label, :reduce_scatter, communicator, from, to, op)
    end

    # @see Stream#exchange
    # @return [Node]
    def add_exchange(communicator, send: nil, to: nil, receive: nil, from: nil, after: nil, label: nil)
      Native.add_work([self, after], label, :exchange, communicator, send, to, receive, from)
    end
  end

  class Node # :nodoc:
    # @return [:all_reduce, :broadcast, :all_gather, :reduce_scatter, :exchange, nil] of a collective
    def verb = setting(:verb)

    # @return [Communicator, nil]
    def communicator = setting(:communicator)

    # @return [:sum, :prod, :min, :max, :avg, nil]
    def op = setting(:op)

    # @return [Integer, nil] of a broadcast
    def root = setting(:root)

    # With arguments, it is `Object#send`.
    # @return [Buffer, nil] what an exchange sends
    def send(*arguments, **) = arguments.empty? ? setting(:send) : super

    # @return [Buffer, nil] what an exchange receives into
    def receive = setting(:receive)
  end

  class Sketch # :nodoc:
    private

    def collective_details(node)
      rank = "rank #{node.communicator.rank} of #{node.communicator.size}"
      return ["exchange", *exchange_halves(node), rank].join(", ") if node.verb == :exchange

      ["#{node.verb} #{size(node.buffer || node.from)}", *words(Native.node_settings(node).slice(:op, :root)), rank]
        .join(", ")
    end

    def exchange_halves(node)
      [("#{size(node.send)} to #{node.to}" if node.to),
       ("#{size(node.receive)} from #{node.from}" if node.from)].compact
    end
  end
end
