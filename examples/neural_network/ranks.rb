# frozen_string_literal: true

require "cuda_graph"

module NeuralNetwork
  # Starts ranks on this machine: a process for each on GPUs, and a thread for each on the simulator.
  module Ranks
    class << self
      # Call it before any other use of a device. Each rank yields its communicator, with its card current.
      # @return [Array<Array<Float>>] the block's value for each rank
      def map(size, &work) = CudaGraph.backend == :simulator ? in_threads(size, &work) : in_processes(size, &work)

      private

      def in_threads(size, &work)
        ENV["CUDA_GRAPH_SIMULATE"] ||= (["sm_90"] * size).join(",")
        communicators = CudaGraph::Communicator.for_devices([*0...size])
        communicators.map { |own| Thread.new { on_card(own, &work) } }.map(&:value)
      end

      def in_processes(size, &work)
        ENV["NCCL_SOCKET_IFNAME"] ||= "lo"
        id = CudaGraph::Communicator.unique_id
        children = Array.new(size) { |rank| in_child { on_card(join(id, rank, size), &work) } }
        children.each_with_index.map do |(process, answer), rank|
          numbers = answer.read.unpack("D*")
          Process.wait2(process).last.success? ? numbers : raise(CudaGraph::Error, "rank #{rank} failed")
        end
      end

      def on_card(communicator) = communicator.device.use { yield communicator }

      # Returns the process, and a pipe that carries the block's value.
      def in_child
        reader, writer = IO.pipe(binmode: true)
        [fork { writer.write(yield.pack("D*")) }, reader]
      ensure
        writer&.close
      end

      # NCCL lets ranks share a card only if it takes them to be on different machines.
      def join(id, rank, size)
        cards = CudaGraph::Device.count
        ENV["NCCL_HOSTID"] = "rank#{rank}" if size > cards
        CudaGraph::Communicator.new(id:, rank:, size:, device: rank % cards)
      end
    end
  end
end
