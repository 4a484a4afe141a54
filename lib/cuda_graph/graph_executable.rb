# frozen_string_literal: true

require_relative "graph_executable/changing"
require_relative "optimized_graph"
require_relative "profile"
require_relative "resource"

module CudaGraph
  # A graph that is ready to replay. Later edits to the graph do not reach it, and its launches never overlap.
  class GraphExecutable
    include Resource
    include Changing

    # @return [Graph] the graph that it was made from, or last updated from
    attr_reader :source_graph

    # @see Graph#instantiate
    def initialize(graph, flags: 0, optimize: false, fuse: true, scratch: nil)
      Keywords.check_flags(optimize:, fuse:)
      Native.executable_initialize(self, graph, flags, [optimize, fuse], scratch, DeviceChoice.index(nil))
      @source_graph = graph
    end

    # Queues replays and returns at once.
    # @param params [Hash, nil] a {#set} that no other thread can come between
    # @return [self]
    def launch(stream: nil, times: 1, params: nil) = Native.executable_launch(self, stream, times, params)

    # {#launch}, then {#synchronize}.
    # @return [self]
    def run(stream: nil, times: 1, params: nil) = launch(stream:, times:, params:).synchronize

    # Waits for its launches.
    # @return [self]
    def synchronize
      Scope.forbid("waiting for an executable")
      Native.executable_synchronize(self)
      self
    end

    # Moves it to the device ahead of its first launch.
    # @return [self]
    def upload(stream: nil)
      Native.executable_upload(self, real_stream(stream, "uploading an executable"))
      self
    end

    # Really runs it, and times each node.
    # @param optimized [Boolean] whether to time the branches and fused kernels that optimizing made, in place of the
    #   nodes as they were captured
    # @return [Profile]
    def profile(runs: 1, optimized: false)
      Keywords.check_flags(optimized:)
      stream = real_stream(nil, "profiling an executable")
      graph = source_graph
      Profile.__send__(:new, runs, graph.name, *Native.executable_profile(self, stream, runs, optimized, graph))
    end

    # What `instantiate(optimize: true)` has made of the graph, after the changes so far.
    # @return [OptimizedGraph]
    # @raise [InvalidOperationError] if it was instantiated without
    def optimized_graph
      subplans = Native.executable_report(self, source_graph)
      raise InvalidOperationError, "this executable is not optimized; use instantiate(optimize: true)" unless subplans

      OptimizedGraph.__send__(:new, subplans, 0, source_graph.name)
    end

    # @return [Integer] the replays queued so far
    def launch_count = Native.executable_launch_count(self)

    # @return [Integer]
    def node_count = Native.executable_node_count(self)

    # The `CUgraphExec`; on the simulator, a token. A change that needs a new instantiation replaces it.
    # @return [Integer, nil]
    def handle = (Native.executable_handle(self) unless destroyed?)

    # Gives up this object's reference. Launches that are already queued still run.
    # @return [nil]
    def destroy! = Native.executable_destroy(self)

    # @return [Boolean] whether {#destroy!} has been called
    def destroyed? = Native.executable_destroyed(self)

    # @return [String]
    def inspect = inspection { "nodes: #{node_count}, launches: #{launch_count}" }
    alias to_s inspect

    private

    # nil is the default stream of this executable's device.
    def real_stream(stream, action)
      stream ||= Scope.stream
      if stream && StreamState.of(stream).cursor
        raise CaptureError, "#{action} cannot be captured; use stream.embed(executable.source_graph)"
      end

      Scope.check_queue(stream, action) unless Scope::OPEN.empty?
      stream
    end
  end
end
