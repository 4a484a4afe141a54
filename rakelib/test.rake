# frozen_string_literal: true

require_relative "support/interpreter"
require_relative "support/spec_run"

# Debian names some of these commands after the Ruby version, and some not at all.
def gem_command(gem, command = gem)
  [RbConfig.ruby, "-e", "load Gem.activate_bin_path(#{gem.inspect}, #{command.inspect})", "--"]
end

# These spend their time in the simulator or in a compiler, and make no call that other specs do not.
COMPUTING = %w[differential/ examples/minilm_ fusion/differential_ fusion/random_ optimizing/random_
               sanitizer/pairs_].freeze

def test_profile = ENV.fetch("TEST_PROFILE", "test")

def tagged?(path, tag) = File.read(path, encoding: "UTF-8").match?(/^RSpec\.describe .*, #{tag.inspect}\b/)

# `except` has the beginnings of paths in spec/, and Symbols for the tags of whole files.
def specs(except: [], ruby: Interpreter.current, env: {})
  tags, names = [:install, *except].partition { |item| item.is_a?(Symbol) }
  files = Dir["spec/**/*_spec.rb"].reject do |path|
    path.delete_prefix("spec/").start_with?(*names) || tags.any? { |tag| tagged?(path, tag) }
  end
  SpecRun.new(ruby, env:).run(files) || abort("specs failed on Ruby #{ruby.version}")
end

def installs(ruby: Interpreter.current)
  SpecRun.new(ruby).run(%w[spec/install_spec.rb], "--tag=install") || abort("installs failed on Ruby #{ruby.version}")
end

desc "Run all tests"
task test: %w[test:rust spec test:install]

desc "Run the specs, on the GPU if there is one"
task(:spec) { specs }

namespace :test do
  desc "Run the Rust crates' tests"
  task(:rust) { sh({ "RUBY" => RbConfig.ruby }, "cargo test --locked --quiet --workspace --profile #{test_profile}") }

  desc "Install the gem from source, from git and precompiled, and run the README's first example on each"
  task(:install) { installs }

  desc "Run the installs, and the specs that depend on the interpreter, on each other Ruby at hand"
  task others: "compile:others" do
    Interpreter.at_hand.drop(1).each do |ruby|
      puts "Ruby #{ruby.version}"
      specs(ruby:, except: [*COMPUTING, "examples/", "simulator/", :nvcc])
      installs(ruby:)
    end
  end
end

desc "Check formatting, lints and types"
task lint: %w[lint:rust lint:ruby lint:types]

namespace :lint do
  task :rust do
    sh "cargo fmt --all --check"
    sh({ "RUBY" => RbConfig.ruby },
       "cargo clippy --locked --quiet --workspace --all-targets --profile #{test_profile} -- -D warnings")
  end

  task(:ruby) { sh(*gem_command("rubocop"), verbose: false) }

  desc "Validate sig/, and check it against the calls that the specs make"
  task :types do
    sh(*gem_command("rbs"), "-I", "sig", "validate", "--silent", verbose: false)
    # Those left out make their calls in other processes, where nothing checks them, or wait for nvcc.
    specs(except: [*COMPUTING, "docs_", :subprocess, :nvcc], env: { "CHECK_TYPES" => "1" })
  end
end
