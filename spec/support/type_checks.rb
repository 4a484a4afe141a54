# frozen_string_literal: true

# With CHECK_TYPES set, every call that the specs make into the source is checked against sig/, and so is
# every method for having a signature.
return unless ENV["CHECK_TYPES"]

require "rbs"
require "rbs/test"

module TypeChecks
  ROOT = File.expand_path("../..", __dir__)
  SOURCE = %r{\A#{Regexp.escape(ROOT)}/(lib|examples|bench)/}
  ERRORS = Queue.new

  # Specs pass wrong types on purpose, so a call that raises is not held to its signature. Mismatches are
  # collected, not raised, since the code under test may rescue them or be on another thread.
  module Collecting
    def call(receiver, trace)
      super unless trace.method_call.exception?
    rescue RBS::Test::Tester::TypeError => e
      ERRORS << e.message
    end
  end

  class << self
    def install
      RBS.logger_level = "error"
      RBS::Test::Tester::MethodCallTester.prepend(Collecting)
      tester = RBS::Test::Tester.new(env: environment)
      modules = ObjectSpace.each_object(Module).select { |mod| name_of(mod) && own_methods(mod).any? }
      missing = modules.flat_map { |mod| unsigned(mod, tester) }
      raise "these have no signature in sig/: #{missing.sort.join(", ")}" if missing.any?

      expose(CudaGraph)
      modules.each { |mod| tester.install!(mod, sample_size: 20, unchecked_classes: ["::RSpec::Mocks::Double"]) }
    end

    private

    def name_of(mod) = Module.instance_method(:name).bind_call(mod)

    def environment
      loader = RBS::EnvironmentLoader.new.tap { |fresh| fresh.add(path: Pathname("#{ROOT}/sig")) }
      RBS::Environment.from_loader(loader).resolve_type_names
    end

    def own_methods(mod)
      { instance: mod, singleton: mod.singleton_class }.flat_map do |kind, owner|
        names = owner.instance_methods(false) + owner.private_instance_methods(false)
        names.select { |name| ours?(owner, owner.instance_method(name)) }.product([kind])
      end
    end

    # A module that is prepended to another library's is checked as itself.
    def ours?(owner, method)
      prepended = owner.ancestors.take_while { |ancestor| ancestor != owner }
      method.source_location&.first&.match?(SOURCE) && !prepended.include?(method.owner)
    end

    def unsigned(mod, tester)
      type = tester.factory.type_name(name_of(mod)).absolute!
      return [name_of(mod)] unless tester.env.class_decls.key?(type)

      own_methods(mod).filter_map do |name, kind|
        "#{name_of(mod)}##{name}" unless tester.builder.public_send(:"build_#{kind}", type).methods.key?(name)
      end
    end

    # RBS looks classes up by their full names, which private constants refuse.
    def expose(root)
      ObjectSpace.each_object(Module).map { |mod| name_of(mod) }.grep(/\A#{root}::/).sort.each do |name|
        parent, _, constant = name.rpartition("::")
        Object.const_get(parent).public_constant(constant)
      end
    end
  end
end

RSpec.configure do |config|
  # The checks wrap every method, which adds stack frames and allocations.
  config.filter_run_excluding :source_lines, :unwrapped
  config.before(:suite) { TypeChecks.install }
  config.after { expect(Array.new(TypeChecks::ERRORS.size) { TypeChecks::ERRORS.pop }.uniq).to eq([]) }
end
