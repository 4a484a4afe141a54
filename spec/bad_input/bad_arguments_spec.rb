# frozen_string_literal: true

# The methods and their parameters are found by reflection. A parameter with a new name needs a line in roles.rb.
RSpec.describe "Bad arguments", :unwrapped do
  def survey(part)
    value_from(<<~RUBY, env: { "CUDA_GRAPH_SIMULATE" => "sm_90,sm_90" }, deadline: 110)
      require "#{__dir__}/bad_arguments/survey"
      BadArguments::Survey.new(#{RSpec.configuration.seed}).run(:#{part})
    RUBY
  end

  it "to every public method raise a clear error and change nothing" do
    report = survey(:arguments)
    expect(report[:complaints]).to be_empty, report[:complaints].join("\n")
    expect(report).to include(methods: be > 80, refusals: be > 3000)
  end

  it "as the receiver of every public method, destroyed, frozen, uninitialized or marshalled, do the same" do
    report = survey(:receivers)
    expect(report[:complaints]).to be_empty, report[:complaints].join("\n")
    expect(report).to include(methods: be > 200, refusals: be > 250)
  end
end
