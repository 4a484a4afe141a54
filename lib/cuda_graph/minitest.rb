# frozen_string_literal: true

require "minitest"
require_relative "minitest/assertions"
require_relative "minitest/hooks"

module CudaGraph # :nodoc:
  ::Minitest::Test.include(Assertions, MinitestHooks::Test)
  ::Minitest.singleton_class.prepend(MinitestHooks::Run)
end
