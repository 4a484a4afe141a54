# frozen_string_literal: true

module BadArguments
  # One public method, and how to call it.
  class Call
    LIBRARY = File.expand_path("../../../lib", __dir__)
    WITHOUT_BLOCK = %w[Graph#add_if Graph#add_while Graph#add_switch Graph.new Buffer.new PinnedBuffer.new
                       Stream#parallel Stream#switch Stream#begin_capture Node#update
                       GraphExecutable#update_node].freeze
    LAUNCH_OPTIONS = [:key].product(Roles::LAUNCH_KEYWORDS).freeze
    # Reflection does not show the parameters that the extension parses.
    NATIVE = {
      "Stream#launch" => [%i[req kernel], %i[rest args], *LAUNCH_OPTIONS],
      "Kernel#launch" => [%i[rest args], %i[key stream], *LAUNCH_OPTIONS],
      "Graph#add_kernel" => [%i[req kernel], %i[rest args], %i[key after], *LAUNCH_OPTIONS],
      "GraphExecutable#set" => [%i[keyrest values]]
    }.freeze

    class << self
      # With arguments, Node#send is Ruby's own.
      def all = types(CudaGraph).flat_map { |type| of(type) }.reject { |call| call.to_s == "Node#send" }

      private

      def types(root)
        nested = root.constants(false).sort.map { |name| root.const_get(name) }.grep(Module)
        [root, *nested.reject { |type| type <= Exception }.flat_map { |type| types(type) }]
      end

      def of(type)
        methods = { "." => type.public_methods.sort.map { |name| type.method(name) },
                    "#" => type.public_instance_methods.sort.map { |name| type.instance_method(name) } }
        methods.flat_map { |mark, all| all.filter_map { |method| describe(type, method, mark) } }
      end

      def describe(type, method, mark)
        body = method.name == :new ? type.instance_method(:initialize) : method
        new(type, method.name, body.parameters, mark) if own?(body)
      end

      def own?(method)
        return method.source_location.first.start_with?(LIBRARY) if method.source_location

        method.owner.name&.start_with?("CudaGraph") && !(method.owner < Struct)
      end
    end

    attr_reader :type, :name, :parameters

    def initialize(type, name, parameters, mark)
      @type = type
      @name = name
      @mark = mark
      @parameters = NATIVE.fetch(to_s, parameters).reject { |parameter| parameter.first == :block }
    end

    def to_s = "#{type.name.delete_prefix("CudaGraph::")}#{@mark}#{name}"

    def instance? = @mark == "#"

    def receiver? = !instance? || World::PARTS.key?(World.part_for(type))

    def receiver(world) = instance? ? world.public_send(World.part_for(type)) : type

    def roles = parameters.map { |_, name| Roles.find(self, name) }

    def good_arguments(world) = roles.map { |role| world.instance_exec(&role.good) }

    def invoke(receiver, arguments, &block)
      positional = []
      keywords = {}
      parameters.zip(arguments) do |(kind, keyword), value|
        case kind
        when :req, :opt then positional << value
        when :rest then positional.concat(value)
        when :keyrest then keywords.merge!(value)
        else keywords[keyword] = value
        end
      end
      receiver.public_send(name, *positional, **keywords, &(block unless WITHOUT_BLOCK.include?(to_s)))
    end
  end
end
