# frozen_string_literal: true

# For specs of what could kill or hang the process that they run in. A file that holds only such specs is
# tagged :subprocess.
module Processes
  SUPPORT = File.expand_path("subprocess", __dir__)

  # Runs `source` after the prelude, and returns the {Helpers::Outcome}.
  def in_process(source, deadline: 40, **options)
    header = %(require "#{SUPPORT}/prelude"; include CudaGraph, Prelude;)
    run_script("#{header}#{source}", prelude: false, deadline:, **options)
  end

  # The value of `source`, which must end well and in silence.
  def value_from(source, **options)
    outcome = in_process("answer(begin\n#{source}\nend)", **options)
    encoded = outcome.out[/^answer: (.*)$/, 1]
    unless encoded && outcome.status.success? && outcome.err.empty?
      raise "the script failed (#{outcome.status}):\n#{outcome.out}#{outcome.err}"
    end

    Marshal.load(encoded.unpack1("m0")) # rubocop:disable Security/MarshalLoad -- it is our own script's
  end
end

RSpec.configure { |config| config.include Processes }
