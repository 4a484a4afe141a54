# frozen_string_literal: true

# These do not depend on :compile, since a GPU host may have the built extension and no Rust.
def benchmark(script)
  ruby(File.expand_path("../bench/#{script}", __dir__), verbose: false) { |succeeded, _status| exit 1 unless succeeded }
end

desc "Time this gem beside C++, CuPy, cuda.core and PyTorch (needs a GPU)"
task(:bench) { benchmark("run.rb") }

namespace :bench do
  desc "Time the solver, the training step, an encoder and the jobs of a service (needs a GPU)"
  task(:jobs) { benchmark("jobs/run.rb") }

  desc "Time the simulator, with every check on, beside scalar C and plain Ruby"
  task(:simulator) { benchmark("simulator/run.rb") }

  desc "Show how time and memory grow from 10,000 to 100,000 nodes, in chains and in wide fans"
  task(:scaling) { benchmark("scaling/run.rb") }

  desc "Time the compilation of a CUB kernel in a first process, and from the disk cache in a second"
  task(:compile_cache) { benchmark("compile_cache.rb") }
end
