# frozen_string_literal: true

require_relative "../checks"

module CudaGraph
  # Where the gem joins in Minitest's run.
  module MinitestHooks
    # Around each test.
    module Test
      def before_setup
        Checks::Isolation.set_thread_apart
        super
      end

      def after_teardown
        super
      ensure
        Checks::Isolation.settle
      end
    end

    # Once the test files have loaded, and before any worker starts.
    module Run
      NOTICE = "cuda_graph: a device was used while the tests loaded, so forked workers could not use it, and the " \
               "tests run in one process. To keep the workers, compile and allocate on first use, not on loading"

      def init_plugins(...)
        super
        return unless Backend.started? && MinitestHooks.forks?(parallel_executor)

        warn NOTICE
        self.parallel_executor = ::Minitest::Parallel::Executor.new(1)
      end
    end

    # Rails has the first of these from version 7, and the second before.
    def self.forks?(executor)
      return executor.parallelize_with == :processes if executor.respond_to?(:parallelize_with)

      executor.class.name == "ActiveSupport::Testing::Parallelization" # rubocop:disable Style/ClassEqualityComparison
    end
  end
  private_constant :MinitestHooks
end
