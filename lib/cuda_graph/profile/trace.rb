# frozen_string_literal: true

require_relative "../printable"

module CudaGraph
  class Profile
    # A profile in Chrome's Trace Event Format. The slices on one track must nest, so work that overlaps gets more.
    class Trace
      # Its times are whole nanoseconds of the average run. `holder` is the slice that it is drawn under.
      Slice = Struct.new(:name, :category, :start, :finish, :holder, :args)

      PROCESS = 1

      def initialize(name, steps, runs)
        @name = name
        @steps = steps
        @runs = runs
      end

      def to_s
        slices = @steps.each_with_object([]) { |step, earlier| earlier << slice(step, earlier) }.compact
        tracks = tracks("sections", sections(slices)) + tracks("nodes", slices)
        events = tracks.each.with_index(PROCESS + 1).flat_map { |(name, own), id| events(name, own, id) }
        json({ traceEvents: [process, *events], displayTimeUnit: "ns" })
      end

      private

      # Not `ascii_only:`, which writes an emoji as a surrogate pair, for which Perfetto refuses the whole file.
      def json(value)
        # Loading it activates a version of the gem, which is the application's choice until it asks for a trace.
        require "json"
        JSON.generate(value).gsub(Printable::CONTROLS) { |character| format("\\u%04x", character.ord) }
      end

      def process
        { name: "process_name", ph: "M", pid: PROCESS, args: { name: Printable.line((@name || :graph).to_s) } }
      end

      # nil for a step in a body that never ran.
      def slice(step, earlier)
        return if step.holder && step.duration.zero?

        holder = step.holder && earlier[step.holder]
        times = [step.start, step.start + step.duration].map { |time| time / @runs }
        times.map! { |time| time.clamp(holder.start, holder.finish) } if holder
        Slice.new(step.kernel, step.type, *times, holder, details(step))
      end

      def details(step)
        node = step.node
        { node: node.id, label: node.label&.to_s, section: step.section, source: node.source_location&.to_s,
          threads: step.threads.nonzero?, fused: (step.nodes.map(&:id).join(", ") if step.fused?) }.compact
      end

      # One slice for each stretch of a section's nodes that overlap, or that no other node starts between.
      def sections(slices)
        latest = {}
        previous = nil
        innermost(slices).each_with_object([]) do |slice, stretches|
          name = slice.args[:section]
          stretch = latest[name]
          if stretch && (name == previous || slice.start < stretch.finish)
            stretch.finish = [stretch.finish, slice.finish].max
          elsif name
            stretches << (latest[name] = Slice.new(name, :section, slice.start, slice.finish, nil, {}))
          end
          previous = name
        end
      end

      def innermost(slices)
        holders = slices.each_with_object({}.compare_by_identity) { |slice, all| all[slice.holder] = true }
        in_order(slices.reject { |slice| holders[slice] })
      end

      # A holder stays before the slices in it.
      def in_order(slices) = slices.sort_by.with_index { |slice, position| [slice.start, position] }

      # Puts each slice right under its holder if there is room, and otherwise on the first track that is idle.
      def tracks(title, slices)
        tracks = []
        in_order(slices).each do |slice|
          open, own = free_track(tracks, slice) || tracks.push([[], []]).last
          [open, own].each { |list| list << slice }
        end
        tracks.each.with_index(1).map { |(_, own), number| ["#{title} #{number}", own] }
      end

      # A track is the slices that are open on it, and all of its slices.
      def free_track(tracks, slice)
        tracks.each { |open, _| open.pop while ended?(open.last, slice) }
        tracks.find { |open, _| open.last.equal?(slice.holder) } || tracks.find { |open, _| open.empty? }
      end

      def ended?(open, slice) = open && open.finish <= slice.start && !open.equal?(slice.holder)

      def events(name, slices, id)
        place = { pid: PROCESS, tid: id }
        slices.map do |slice|
          { name: Printable.line(slice.name), cat: slice.category, ph: "X", ts: slice.start / 1e3,
            dur: (slice.finish - slice.start) / 1e3, **place, args: slice.args }
        end.unshift({ name: "thread_name", ph: "M", **place, args: { name: } })
      end
    end
    private_constant :Trace
  end
end
