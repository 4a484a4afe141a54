# frozen_string_literal: true

require_relative "profile/step"
require_relative "profile/tables"
require_relative "profile/trace"

module CudaGraph
  # The times that {GraphExecutable#profile} measured, by the device's own clock.
  #
  # Reading the clock is itself a small kernel, which adds about a microsecond to each node on a GPU.
  class Profile
    # One node's time in an average run. In a loop it is the sum over the turns, and that of a conditional or
    # child includes the nodes inside. `threads` is 0 for all but kernels. A fused kernel has one entry, under its
    # first node.
    Entry = Struct.new(:node, :duration_ms, :threads)

    # The time of `count` entries in an average run, and its `share`, from 0 to 1, of that of all entries.
    Group = Struct.new(:duration_ms, :count, :share) # rubocop:disable Lint/StructNewOverride

    KEYS = %i[kernel section type].freeze
    private_constant :KEYS

    private_class_method :new

    # @return [Integer]
    attr_reader :runs

    # @return [Float] over all runs
    attr_reader :total_ms

    # @return [Array<Entry>] in topological order, each followed by the nodes nested in it
    attr_reader :nodes

    def initialize(runs, name, nanoseconds, rows)
      @runs = runs
      @name = name
      @total_ms = nanoseconds / 1e6
      @steps = rows.map { |row| Step.new(*row).freeze }.freeze
      @nodes = @steps.map { |step| Entry.new(step.node, average(step.duration), step.threads).freeze }.freeze
      freeze
    end

    # @return [Float] for one run
    def average_ms = total_ms / runs

    # Where the time goes. Each entry is in one group, and a conditional or child counts without the nodes inside it,
    # so the shares add up to 1.
    # @param key [Symbol] `:kernel` groups by kernels' names, with other work under names such as `"[memcpy]"`;
    #   `:section` by {Node#section}, with the rest under nil; and `:type` by {Node#type}
    # @return [Hash{String, Symbol, nil => Group}] largest first
    def by(key)
      unless KEYS.include?(key)
        raise ArgumentError, "a profile is grouped by :kernel, :section or :type, not #{key.inspect}"
      end

      whole = @steps.sum(&:own_duration)
      groups = @steps.group_by(&key).transform_values { |steps| group(steps, whole) }
      groups.sort_by.with_index { |(_, group), index| [-group.duration_ms, index] }.to_h
    end

    # @return [String] a timeline of the average run, as Chrome trace JSON, which Perfetto opens
    def to_trace = Trace.new(@name, @steps, runs).to_s

    # @return [String] tables of the largest kernels and sections, and then one of every node
    def to_s = Tables.new(self, @steps).to_s

    # @return [String]
    def inspect = "#<#{self.class} #{nodes.length} nodes, #{format("%.4f", average_ms)} ms a run>"

    private

    def group(steps, whole)
      spent = steps.sum(&:own_duration)
      Group.new(average(spent), steps.length, whole.zero? ? 0.0 : spent.fdiv(whole)).freeze
    end

    def average(nanoseconds) = nanoseconds / 1e6 / runs
  end
end
