# frozen_string_literal: true

namespace :sanitizer do
  # It does not depend on :compile, since a GPU host may have the built extension and no Rust.
  desc "Run the sanitizer's pairs under compute-sanitizer (needs a GPU; takes COMPUTE_SANITIZER, SECONDS_EACH and LOGS)"
  task :compare do
    $LOAD_PATH.unshift(File.expand_path("../lib", __dir__))
    require_relative "../spec/sanitizer/harness/comparison"

    command = ENV.fetch("COMPUTE_SANITIZER", "compute-sanitizer")
    abort "#{command} does not run; set COMPUTE_SANITIZER to its path" unless system(command, "--version")
    seconds = Integer(ENV.fetch("SECONDS_EACH", 55))
    Sanitizer::Comparison.new(command:, seconds:).print(logs: ENV.fetch("LOGS", nil))
  end
end
