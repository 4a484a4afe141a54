# frozen_string_literal: true

require_relative "../update_result"

module CudaGraph
  class GraphExecutable
    # Changes to an executable. Each applies whole or not at all, reaches into bodies and children, and leaves
    # the launches that are already queued alone.
    module Changing
      # @!method set(values = {})
      #   Gives params new values.
      #   @example
      #     executable.set(rate: 0.05)
      #   @return [self]

      # @return [Hash{Symbol => Numeric, Boolean}] the present values
      def params = Native.executable_params(self)

      # Repoints every use that lies within a key to the same offset in its value. The pairs apply together.
      # @example
      #   executable.rebind(front => back, back => front)
      # @param buffers [Hash{Buffer => Buffer}] keys are the buffers that are bound now
      # @return [self]
      def rebind(buffers)
        Native.executable_rebind(self, buffers)
        self
      end

      # @param (see Node#update)
      # @yield in place of a host node's block
      # @return [self]
      def update_node(node, **changes, &block)
        Native.executable_update_node(self, node, HostData.changes(changes), block)
        self
      end

      # Makes a kernel, copy or memset do nothing. It still orders the nodes around it.
      # @return [self]
      def disable(node)
        Native.executable_enable(self, node, false)
        self
      end

      # @return [self]
      def enable(node)
        Native.executable_enable(self, node, true)
        self
      end

      # @return [Boolean] false from {#disable} until {#enable}
      def enabled?(node) = Native.executable_enabled(self, node)

      # Takes on the settings of a graph of the same shape. After a refusal, the old work still runs.
      # @return [UpdateResult]
      def update(graph) = adopt(graph, reinstantiate: false)

      # Like {#update}.
      # @return [UpdateResult]
      # @raise [UpdateError] if it is refused
      def update!(graph) = insist(update(graph))

      # Captures the block and updates in place, or instantiates again if the shape has changed. The executable's
      # device is current in the block.
      # @yieldparam stream [Stream]
      # @return [UpdateResult]
      def recapture(mode: :global, &block)
        graph = DeviceChoice.with(Native.executable_device(self)) do
          stream = source_graph.__send__(:prioritized_stream)
          source_graph.class.capture(stream:, mode:, name: source_graph.name, &block)
        end
        insist(adopt(graph, reinstantiate: true))
      end

      private

      def adopt(graph, reinstantiate:)
        raise FrozenError.new("can't update frozen #{inspect}", receiver: self) if frozen?

        outcome = Native.executable_update(self, graph, reinstantiate)
        return UpdateResult.__send__(:new, *outcome) if outcome.is_a?(Array)

        @source_graph = graph
        UpdateResult.__send__(:new, reinstantiated: outcome)
      end

      def insist(result) = result.success? ? result : raise(UpdateError, result.message)
    end
    private_constant :Changing
  end
end
