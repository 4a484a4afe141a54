# frozen_string_literal: true

require_relative "lib/cuda_graph/version"

Gem::Specification.new do |spec|
  spec.name = "cuda_graph"
  spec.version = CudaGraph::VERSION
  spec.authors = ["The cuda_graph maintainers"]
  spec.summary = "Captures GPU work into CUDA graphs and replays it, on a GPU or on a simulator"
  spec.description = "Capture, build, change and replay CUDA graphs from Ruby. Without a GPU, a simulator runs " \
                     "the same kernels with every access checked, so that GPU code can be tested in CI."
  spec.license = "MIT"
  spec.required_ruby_version = ">= 3.1"
  spec.required_rubygems_version = ">= 3.3.11"
  spec.requirements = ["To build: Rust 1.88 or later, libclang, a C compiler and make"]
  spec.metadata["rubygems_mfa_required"] = "true"

  spec.files = Dir.glob(%w[README.md LICENSE Cargo.{toml,lock} docs/*.{md,svg} exe/* ext/**/*.{rb,rs,toml,ptx,h}
                           ext/*/configure lib/**/*.{rb,ptx} sig/**/*.rbs], base: __dir__)
  spec.bindir = "exe"
  spec.executables = ["cuda_graph"]
  # These must run in this order, and RubyGems 4 sorts the list.
  spec.extensions = %w[ext/check/extconf.rb ext/cuda_graph/Cargo.toml ext/post_build/configure]
end
