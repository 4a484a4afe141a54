# frozen_string_literal: true

module BadArguments
  # Values that most parameters must refuse, each with its kind.
  class OddValues
    PLAIN = [
      [:nil, nil], [:nan, Float::NAN], [:nan, -Float::INFINITY], [:boolean, true], [:text, "wrong"], %i[text wrong],
      [:bad_text, "\xFF\0\xFE".b.force_encoding("UTF-8")], [:object, Object.new], [:array, [Object.new]],
      [:hash, { Object.new => Object.new }], [:range, 0.5..]
    ].freeze
    DRAWN = [
      [:negative, -(2**20)..-7], [:huge, (2**60)...(2**63)], [:enormous, (2**64)..(2**70)],
      [:enormous, -(10**30)..-(2**64)], [:fraction, 1.1..1.9]
    ].freeze
    PARTS = %i[buffer stream event graph graph_executable program kernel node param condition device
               scratch_pool communicator].freeze

    def initialize(random)
      @random = random
      @objects = PARTS.flat_map { |part| spoiled(part) }
    end

    # Another device's object is odd only in place of one of its own class.
    def instead_of(good)
      objects = @objects.select { |kind, object| kind != :other_device || good.instance_of?(object.class) }
      PLAIN + DRAWN.map { |kind, range| [kind, @random.rand(range)] } + objects
    end

    private

    def spoiled(part)
      object = World.new.public_send(part)
      [([:uninitialized, object.class.allocate] unless object.is_a?(CudaGraph::Node)), # It has no allocator.
       ([:destroyed, object.tap(&:destroy!)] if object.respond_to?(:destroy!)),
       ([:other_device, World.new(1).public_send(part)] if CudaGraph::Device.count > 1)].compact
    end
  end
end
