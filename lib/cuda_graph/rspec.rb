# frozen_string_literal: true

require "rspec/core"
require "rspec/expectations"
require_relative "rspec/matchers"

module CudaGraph # :nodoc:
  [Checks::GraphCheck, Checks::HoldValues].each { |check| check.include(::RSpec::Matchers::Composable) }

  ::RSpec.configure do |config|
    config.include Matchers
    config.before(:example, :gpu) { Checks.missing_gpu&.then { |reason| skip reason } }
    config.append_after(:example) { Checks::Isolation.settle }
  end
end
