# frozen_string_literal: true

require_relative "../../workers/ruby/server"
require_relative "cached_encoder"

module Bench
  # The device memory that a cache of the encoder holds, once each of its graphs has run.
  class HoldingScratch
    # They are scaled to end at the request's length. The shortest comes first, so a pool grows for each.
    LENGTHS = [16, 32, 48, 64, 96, 128, 192, 256, 320, 384, 512].freeze

    # @param way ["longest", "own", "shared"]
    def initialize(request, way)
      @encoder = Encoder.new(layers: request.nodes, hidden: request.elements, tokens: request.buffers)
      lengths = LENGTHS.map { |length| Rational(length * request.buffers, LENGTHS.last).ceil }.uniq
      @lengths = way == "longest" ? lengths.last(1) : lengths
      @share_scratch = way == "shared"
      @expected = @lengths.to_h do |tokens|
        replica = @encoder.replica(tokens)
        replica.sentence(tokens).then { |ids| [ids, replica.directly(ids)] }
      end
      @first = fill # It keeps the kernels and cuBLAS loaded, so that no sample counts them.
    end

    def sample
      before = free_memory
      service, count = fill
      bytes = before - free_memory
      service.destroy!
      bytes.positive? ? [bytes, count] : raise("another process freed device memory during the sample")
    end

    private

    def fill
      service = CachedEncoder.new(@encoder, @lengths, optimize: true, share_scratch: @share_scratch)
      [service, Encoder.count_right(@expected.map { |ids, embedding| [service.embed(ids), embedding] })]
    end

    def free_memory
      GC.start
      CudaGraph::Device.current.tap(&:synchronize).free_memory
    end
  end
end
