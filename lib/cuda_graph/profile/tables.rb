# frozen_string_literal: true

require_relative "../printable"

module CudaGraph
  class Profile
    # A profile as text: where the time goes, and then every node.
    class Tables
      MOST_GROUPS = 10

      # A column is no wider, so one long name shifts only its own row.
      MOST_PADDING = 72

      def initialize(profile, steps)
        @profile = profile
        @steps = steps
      end

      def to_s
        keys = @steps.any?(&:section) ? %i[kernel section] : %i[kernel]
        [*keys.map { |key| groups(key) }, nodes].join("\n\n")
      end

      private

      def groups(key)
        rows = largest(@profile.by(key).to_a).map do |name, group|
          [name || Step::NO_SECTION, format("%.1f%%", 100 * group.share), milliseconds(group.duration_ms), group.count]
        end
        table([[key, "share", "ms", "count"], *rows], %i[ljust rjust rjust rjust])
      end

      def largest(groups)
        return groups if groups.length <= MOST_GROUPS

        rest = groups.drop(MOST_GROUPS - 1).map { |_, group| group.to_a }
        groups.first(MOST_GROUPS - 1) << ["[#{rest.length} others]", Group.new(*rest.transpose.map(&:sum))]
      end

      def nodes
        rows = @profile.nodes.zip(@steps).map do |entry, step|
          [title(step), milliseconds(entry.duration_ms), entry.threads.nonzero?, entry.node.source_location]
        end
        whole = ["whole graph, average of #{@profile.runs}", milliseconds(@profile.average_ms), nil, nil]
        table([%w[node ms threads source], *rows, whole], %i[ljust rjust rjust ljust])
      end

      def title(step)
        kernel = step.kernel if step.type == :kernel
        extent = "of #{step.nodes.length} nodes" if step.fused?
        ("  " * step.depth) + [step.node.id, step.type, kernel, extent || step.node.label&.inspect].compact.join(" ")
      end

      def milliseconds(value) = format("%.4f", value)

      def table(rows, alignments)
        columns = rows.transpose.zip(alignments).map do |column, alignment|
          cells = column.map { |cell| Printable.line(cell.to_s) }
          width = cells.map(&:length).select { |length| length <= MOST_PADDING }.max
          cells.map { |cell| cell.public_send(alignment, width) }
        end
        columns.transpose.map { |cells| cells.join("  ").rstrip }.join("\n")
      end
    end
    private_constant :Tables
  end
end
