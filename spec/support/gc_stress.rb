# frozen_string_literal: true

# With GC_STRESS set, every allocation inside a call to the extension runs the collector, and the heap is compacted
# between such calls. Ruby code cannot misuse the collector, and stressing RSpec's own would take hours.
return unless ENV["GC_STRESS"]

class GCStress
  NATIVE = CudaGraph.const_get(:Native)
  # The native methods that are not in that module.
  DIRECT = %i[launch set].freeze
  # GC.stress takes flags. This one makes each collection a minor one, which is enough to take a new object.
  MINOR = 1
  # For each example. One that loops is stressed until it has had these; GC_STRESS=all lifts both limits.
  COLLECTIONS, COMPACTIONS = ENV["GC_STRESS"] == "all" ? [Float::INFINITY] * 2 : [150, 1]
  COMPACT_AFTER = %i[capture_finish executable_initialize executable_launch executable_update].freeze

  def initialize
    @last_collection = GC.count + COLLECTIONS
    @compactions = 0
    @trace = TracePoint.new(:c_call, :c_return) do |point|
      (point.event == :c_call ? enter : leave(point.method_id)) if native?(point)
    end
  end

  def during
    @trace.enable
    yield
  ensure
    @trace.disable
    GC.stress = false
  end

  private

  def native?(point) = NATIVE.equal?(point.self) || DIRECT.include?(point.method_id)

  def enter
    GC.stress = GC.count < @last_collection && MINOR
    @trace.disable unless GC.stress
  end

  def leave(function)
    GC.stress = false
    GC.compact if COMPACT_AFTER.include?(function) && rand(2).zero? && (@compactions += 1) <= COMPACTIONS
  end
end

RSpec.configure do |config|
  config.filter_run_excluding :unwrapped
  config.around { |example| GCStress.new.during { example.run } }
  config.after(:suite) { puts "\n#{GC.count} collections, #{GC.stat(:compact_count)} compactions" }
end
