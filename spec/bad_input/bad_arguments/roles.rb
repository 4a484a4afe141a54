# frozen_string_literal: true

module BadArguments
  # What a parameter is for: a good value, made in a {World}, and the kinds of odd value that are fine for it.
  Role = Struct.new(:good, :fine) do
    def takes_anything? = fine == [:anything]

    def takes?(kind) = takes_anything? || fine.include?(kind)

    # A count of launches, where a huge one is valid and would never end.
    def endless? = fine.include?(:endless)

    # A file to write, where any text is valid and would leave one behind.
    def written? = fine.include?(:written)
  end

  # By a parameter's name, or where that is not enough, by `"method name"` or `"Class#method name"`.
  module Roles
    TABLE = {} # rubocop:disable Style/MutableConstant
    NUMBERS = %i[negative huge enormous nan fraction].freeze
    LAUNCH_KEYWORDS = %i[grid block threads shared_memory cooperative cluster priority label].freeze

    def self.role(*names, fine: [], &good) = names.each { |name| TABLE[name.to_s] = Role.new(good, Array(fine)) }

    def self.find(call, name) = TABLE.values_at("#{call} #{name}", "#{call.name} #{name}", name.to_s).compact.first

    role(:label, :name, :other, :owner, "device_id= ", "with key", fine: :anything) { :anything }
    role(:blocking, :disable_timing, :non_blocking, :external, :transpose_a, :transpose_b, fine: :anything) { false }
    role(:optimize, :optimized, :fuse, :tf32, fine: :anything) { false }
    role("add_if otherwise", fine: %i[nil boolean]) { true }
    role("if_then otherwise", fine: %i[nil boolean]) { true }

    role(:length, :count, :max, :m, :n, :k, :batch, :runs, "Stream#scratch length") { 1 }
    role("Cache.new max", :copies, fine: %i[huge enormous]) { 1 }
    role(:share_scratch, fine: %i[nil boolean]) { true }
    role(:scratch, fine: %i[nil other_device]) { scratch_pool }
    role("warm keys", fine: :anything) { [1] }
    role(:times, :runs, :repeat, fine: :endless) { 1 }
    role(:rows) { 1 }
    role(:width) { 2 }
    role(:from_pitch, :to_pitch, :pitch, fine: %i[nil huge]) { 2 }
    role(:lda, :ldb, :ldc, fine: :nil) { 1 }
    role(:stride_a, :stride_b, :stride_c, fine: %i[nil huge]) { 1 }
    role(:bias, fine: :nil) { matrix }
    role(:offset, :flags, "Device.new index") { 0 }
    role(:shared_memory, fine: :nil) { 0 }
    role(:grid, :block, :threads, fine: :nil) { nil }
    role(:threads, "resident_blocks block") { 1 }
    role(:cooperative, fine: %i[nil boolean]) { true }
    role(:cluster, fine: :nil) { 1 }
    role(:priority, fine: %i[nil negative]) { -1 }
    role(:index) { 0 }
    role(:value, fine: %i[negative boolean]) { 0 }
    role(:alpha, :beta, fine: [*NUMBERS, :boolean]) { 1 }
    role("param default", fine: [*NUMBERS, :boolean]) { 1 }
    role("Condition.new default", fine: :boolean) { 1 }
    role(:instructions, fine: :huge) { CudaGraph.simulator.budget }
    role("Simulator#sanitize= mode") { CudaGraph.simulator.sanitize }
    role(:sm_count, fine: %i[nil huge enormous]) { nil }

    role(:dtype) { :int32 }
    role(:mode) { :relaxed }
    role(:device, fine: %i[nil other_device]) { 0 }
    role("backend= name") { CudaGraph.backend }
    role("param name", fine: %i[text bad_text]) { :amount }
    role("section name", fine: %i[text bad_text]) { :part }
    role("by key") { :kernel }
    role(:source) { "" }
    role("compile name", fine: %i[nil text]) { "empty.cu" }
    role(:options) { [] }
    role(:headers) { {} }
    role(:compiler) { :nvrtc }
    role(:path) { World::PTX_FILE }
    role("Safetensors.load path", "shapes path") { weights_file }
    role("save path", fine: :written) { World::SAVED_FILE }
    role("save buffers", fine: %i[text other_device]) { { "x" => buffer, "y" => other_buffer } }
    role("Graph.load path") { graph_file }
    role(:archs, fine: :nil) { [device.compute_capability.delete(".").prepend("sm_")] }
    role(:shapes) { { "x" => [2, 1] } }
    role("Program#[] name") { :add }
    role("global name") { :total }
    role(:type_name) { "Extra" }
    role(:target) { "sm_90" }
    role(:compute_capability) { "9.0" }
    role(:image) { :ptx }

    role(:data, fine: :other_device) { [7, 8] }
    role(:address) { buffer.address }
    role("Stream.wrap object") { 0 }
    role(:buffer, :to, :send) { buffer }
    role(:from, :receive) { other_buffer }
    role("memcpy to", "add_memcpy to", fine: :other_device) { buffer }
    role("memcpy from", "add_memcpy from", fine: :other_device) { other_buffer }
    role(:a, :b) { matrix }
    role(:c) { product }
    role(:condition) { flag }
    role(:kernel) { kernel }
    role(:args, fine: %i[nil negative boolean]) { [buffer, 1, extra] }
    role("foreign buffers") { [buffer] }
    role("rebind buffers") { { buffer => other_buffer } }
    role(:values, fine: %i[negative boolean]) { { amount: 2 } }
    role(:params, fine: %i[nil negative boolean]) { { amount: 2 } }
    role(:changes, fine: :nil) { { threads: 2, args: [other_buffer, param, extra] } }
    role(:arms, fine: :nil) { [proc {}] }
    role(:branches) { [proc {}] }
    role(:event, :start, :stop) { event }
    role("wait event", "add_event_wait event", fine: :other_device) { event }
    role(:stream, fine: :nil) { stream }

    role(:communicator) { communicator }
    role(:op) { :max }
    role(:root, :rank, "exchange to", "exchange from", "add_exchange to", "add_exchange from") { 0 }
    role("all_reduce to", "add_all_reduce to", fine: :nil) { other_buffer }
    role(:id) { unique_id }
    role(:size) { 1 }
    role(:timeout, fine: %i[huge enormous fraction]) { 30 }
    role(:devices, fine: :other_device) { [device] }

    role(:graph) { other_graph }
    role("GraphExecutable.new graph", "update graph", fine: :other_device) { other_graph }
    role(:node, "add_edge from", "remove_edge from", "reason from", "ordered? from") { :first }
    role("remove_edge to", "reason to", "ordered? to") { :second }
    role("add_edge to") { :apart }
    role("add_free buffer") { :apart }
    role(:after, fine: :nil) { :first }
    role("[] key", fine: :anything) { :first }
  end
end
