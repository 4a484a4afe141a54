# frozen_string_literal: true

require "fileutils"
require "stringio"
require "tmpdir"
%w[world roles call odd_values].each { |file| require_relative file }

module BadArguments
  # Calls every public method with good arguments, then with one thing wrong at a time.
  class Survey
    CLEAR = [TypeError, ArgumentError, RangeError, IndexError, FrozenError, SystemCallError, CudaGraph::Error].freeze
    # The driver's own refusal would mean that the gem had let the value through.
    UNCLEAR = /internal error|CUDA_ERROR/
    # What the contract lets a destroyed object still answer.
    AFTER_DESTROY = %i[destroy! destroyed? inspect to_s == eql? hash handle name length size bytesize dtype device
                       device_id device_id= captured captured? launch_count source_graph default? capturing?
                       stats rank].freeze

    def initialize(seed)
      @random = Random.new(seed)
      @complaints = []
      @methods = @refusals = 0
      @world = World.new
    end

    def run(part)
      @odd = OddValues.new(@random)
      $stderr = StringIO.new
      Call.all.shuffle(random: @random).each { |call| survey(call, part) }
      { complaints: @complaints.uniq, methods: @methods, refusals: @refusals }
    ensure
      $stderr = STDERR
    end

    private

    def survey(call, part)
      return unless part == :arguments ? call.parameters.any? : call.instance?
      return @complaints << "#{call} has a parameter with no role: #{call.parameters}" unless call.roles.all?
      return @complaints << "#{call} has no part in the world" unless call.receiver?

      @methods += 1
      part == :arguments ? vary_arguments(call) : vary_receiver(call)
    end

    # A stream's verbs are tried both as they queue and as they record.
    def vary_arguments(call)
      settings = call.type == CudaGraph::Stream && call.instance? ? [false, true] : [false]
      errors = settings.map do |capturing|
        error = attempt(call, "good arguments", capturing:)
        call.parameters.each_index { |at| vary(call, at, capturing) } unless error
        error
      end
      check_tried(call, errors)
    end

    # A method that refuses everything would pass for the wrong reason.
    def check_tried(call, errors)
      return if errors.include?(nil) || errors.any?(CudaGraph::UnsupportedError) || call.to_s == "PinnedBuffer.wrap"

      @complaints << "#{call} refuses good arguments: #{errors.map(&:message)}"
    end

    def vary(call, index, capturing)
      role = call.roles[index]
      places(call, index).each do |good, put|
        odd_values(role, good).each do |kind, value|
          what = "#{call.parameters[index].last}: #{kind} #{value.class}"
          error = attempt(call, what, capturing:) { |arguments| arguments[index] = put.call(arguments[index], value) }
          @complaints << "#{call} accepts #{what}" unless error || role.takes?(kind)
        end
      end
      attempt(call, "a frozen argument", capturing:) { |arguments| arguments[index].freeze }
      @world = World.new
    end

    def odd_values(role, good)
      @odd.instead_of(good).reject { |kind, _| (kind == :huge && role.endless?) || (kind == :text && role.written?) }
    end

    # The argument itself, and each element, key and value in it: what is there, and how to put another thing there.
    def places(call, index)
      good = call.good_arguments(@world)[index]
      whole = [[good, ->(_, value) { value }]] unless %i[rest keyrest].include?(call.parameters[index].first)
      name = call.parameters[index].last
      [*whole, *(name == :args ? nested_parts_of(good) : (parts_of(good) unless name == :data))]
    end

    # A kernel's arguments are taken apart down to each field.
    def nested_parts_of(good)
      Array(parts_of(good)).flat_map do |part, put|
        within = nested_parts_of(part).map do |inner, put_inner|
          [inner, ->(all, odd) { put[all, put_inner[part, odd]] }]
        end
        [[part, put], *within]
      end
    end

    def parts_of(good)
      case good
      when Array then good.each_with_index.map { |part, at| [part, ->(all, value) { all.dup.tap { _1[at] = value } }] }
      when Hash then parts_of(good.flatten).map { |part, put| [part, ->(all, odd) { Hash[*put[all.flatten, odd]] }] }
      end
    end

    def vary_receiver(call)
      attempt(call, "a frozen receiver", spoil: :freeze.to_proc)
      attempt(call, "an uninitialized receiver", spoil: ->(_) { call.type.allocate }, also: [NoMethodError])
      attempt(call, "a marshalled receiver", spoil: ->(object) { Marshal.load(Marshal.dump(object)) })
      return unless call.type.method_defined?(:destroy!)

      error = attempt(call, "a destroyed receiver", spoil: ->(object) { object.tap(&:destroy!) })
      return if AFTER_DESTROY.include?(call.name) ? error.nil? : error.is_a?(CudaGraph::InvalidOperationError)

      @complaints << "#{call} on a destroyed receiver gives #{error.inspect}"
    ensure
      @world = World.new
    end

    # Returns the error, if there was one. Only a call that succeeds may change the world, so it gets a new one.
    def attempt(call, what, capturing: false, spoil: nil, also: [])
      @world = World.new if spoil
      arguments = call.good_arguments(@world)
      receiver = call.receiver(@world)
      error = rescuing { yield arguments } if block_given?
      error = rescuing { receiver = spoil.call(receiver) } if spoil
      error ||= observe(call, what) do |block|
        capturing ? recording(call, receiver, arguments, &block) : call.invoke(receiver, arguments, &block)
      end
      error ? judge(call, what, error, also) : tidy(receiver)
      error
    end

    def observe(call, what)
      buffer = @world.buffer
      before = @world.state
      error = rescuing { yield proc { |stream| stream.memset(buffer, 9) if stream.is_a?(CudaGraph::Stream) } }
      is_changed = error && @world.state != before
      @complaints << "#{call} with #{what} raised #{error.inspect}, but changed something" if is_changed
      error
    end

    def recording(call, stream, arguments, &block)
      error = nil
      graph = CudaGraph::Graph.capture(stream:) { error = rescuing { call.invoke(stream, arguments, &block) } }
      @complaints << "#{call} raised #{error.inspect}, but left a node" if error && graph.node_count.positive?
      raise error if error
    end

    def rescuing
      yield
      nil
    rescue StandardError => e
      e
    end

    def judge(call, what, error, also)
      @refusals += 1
      return if (CLEAR + also).any? { |type| error.is_a?(type) } && !error.message.b.match?(UNCLEAR)

      @complaints << "#{call} with #{what} raised #{error.class}: #{error.message.b[0, 150].dump}"
    end

    # A copy to another card may be under way, and that buffer is used again.
    def tidy(receiver)
      receiver.destroy! if receiver.is_a?(CudaGraph::Stream) && rescuing { receiver.destroyed? }.nil?
      CudaGraph::Device.list.each(&:synchronize)
      CudaGraph.simulator.budget = 1_000_000_000
      @world = World.new
    end
  end
end
