# frozen_string_literal: true

require "fileutils"
require_relative "../rakelib/support/native_gem"

# These build the extension again, so they run only when asked for, as `rake test:install` does.
RSpec.describe "Installing", :install do
  let(:folder) { File.realpath(Dir.mktmpdir) }
  let(:home) { File.join(folder, "gems") }
  let(:ruby_version) { RUBY_VERSION[/\d+\.\d+/] }
  let(:without_rust) do
    { "PATH" => env["PATH"].split(":").reject { |path| File.exist?("#{path}/cargo") }.join(":"), "CARGO" => nil }
  end

  # Cargo 1.91 and later take the compiled dependencies from the checkout's build, as long as the flags are the same.
  # RubyGems 4 adds some to RUSTFLAGS that only name RubyGems, and the encoded variable outranks that one.
  let(:env) do
    target = File.expand_path(ENV.fetch("CARGO_TARGET_DIR", "target"), Helpers::ROOT)
    { **ENV.keys.grep(/\A(BUNDLE|RUBY)/).to_h { |name| [name, nil] },
      "GEM_HOME" => home, "GEM_PATH" => home, "PATH" => "#{RbConfig::CONFIG["bindir"]}:#{ENV.fetch("PATH")}",
      "RUBY" => RbConfig.ruby, "CARGO_BUILD_BUILD_DIR" => target,
      "CARGO_ENCODED_RUSTFLAGS" => ENV.fetch("RUSTFLAGS", "").split.join("\x1f") }
  end

  # The gem's own crates are compiled again from the installed files, unoptimized, which takes seconds and not minutes.
  before do
    crates = Dir["#{Helpers::ROOT}/ext/*/Cargo.toml"].map { |path| File.read(path)[/^name = "(.+)"/, 1] }
    FileUtils.mkdir("#{folder}/.cargo")
    File.write("#{folder}/.cargo/config.toml", crates.map { "profile.release.package.#{_1}.opt-level = 0\n" }.join)
  end

  after { FileUtils.rm_rf(folder) }

  def attempt(*command, chdir: folder, with: {}) = Open3.capture2e(env.merge(with), *command, chdir:)

  def run!(*command, **options)
    output, status = attempt(*command, **options)
    status.success? ? output : raise("#{command.join(" ")} failed:\n#{output}")
  end

  def gem(*arguments) = [RbConfig.ruby, "-rrubygems/gem_runner", "-e", "Gem::GemRunner.new.run(ARGV)", "--", *arguments]

  # A gemrc can outrank GEM_HOME, as conda-forge's does.
  def install(file) = gem("install", "--norc", "--local", "--no-document", file)

  def source_gem
    File.join(folder, "built.gem").tap do |file|
      run!(*gem("build", "cuda_graph.gemspec", "--output", file), chdir: Helpers::ROOT)
    end
  end

  def native_gem(*versions)
    extension = $LOADED_FEATURES.grep(/cuda_graph\.so\z/).first
    Gem::DefaultUserInteraction.use_ui(Gem::SilentUI.new) do
      NativeGem.new(versions.to_h { |version| [version, extension] }).write(folder)
    end
  end

  def expect_readme_example(*options, with: {})
    example = File.read(File.join(Helpers::ROOT, "README.md"), encoding: "UTF-8")[/^```ruby\n(.*?)^```/m, 1]
    loaded = "puts $LOADED_FEATURES.grep(/cuda_graph/).all? { |path| path.start_with?(#{home.inspect}) }"
    with = { "CUDA_GRAPH_BACKEND" => CudaGraph.backend.name, **with }
    expect(run!(RbConfig.ruby, *options, "-e", example, "-e", loaded, with:)).to eq("[20.0, 40.0, 60.0]\ntrue\n")
  end

  # Builds write in the gem's ext/ and in RubyGems' extensions/.
  def expect_no_build_files
    files = Dir.glob("#{folder}/**/{ext,extensions}/**/*", File::FNM_DOTMATCH).select { |path| File.file?(path) }
    made = files.reject { |path| path.include?("/ext/") && File.file?(path.sub(%r{.*(?=/ext/)}, Helpers::ROOT)) }

    expect(made.map { |path| File.basename(path) }).to match_array(%w[cuda_graph.so gem.build_complete gem_make.out])
  end

  # It stands in for a build, and fills the target folder as one does.
  def quick_cargo
    File.join(folder, "cargo").tap { |path| File.write(path, <<~SH, perm: 0o755) }
      #!/bin/sh
      [ "$1" = rustc ] || exec cargo "$@"
      while [ "$1" != --target-dir ]; do shift; done
      mkdir -p "$2/release/deps" && cd "$2" && touch CACHEDIR.TAG release/deps/engine.rlib release/libcuda_graph.so
    SH
  end

  describe "the source gem" do
    it "runs the README's first example, and its command, outside the checkout" do
      run!(*install(source_gem))

      expect_no_build_files
      expect_readme_example
      expect(run!(File.join(home, "bin", "cuda_graph"), "setup")).to include("already installed")
    end

    it "runs that example from a git URL in a Gemfile" do
      repository = File.join(folder, "repository")
      FileUtils.mkdir(repository)
      git = ["git", "--git-dir=#{repository}/.git", "--work-tree=#{Helpers::ROOT}"]
      run!("git", "init", "--quiet", repository)
      run!(*git, "add", "--all", chdir: Helpers::ROOT)
      run!(*git, "-c", "user.name=spec", "-c", "user.email=", "commit", "--quiet", "--no-gpg-sign", "--message=spec")
      File.write(File.join(folder, "Gemfile"), %(gem "cuda_graph", git: "file://#{repository}"\n))
      run!(RbConfig.ruby, "-e", 'load Gem.activate_bin_path("bundler", "bundle")', "install")

      expect_no_build_files
      expect_readme_example("-rbundler/setup")
    end

    it "removes its own build files after a second build in place, and keeps target/ and CARGO_TARGET_DIR" do
      with = { "CARGO" => quick_cargo, "CARGO_TARGET_DIR" => "#{folder}/own" }
      run!(*install(source_gem), with:)
      kept = ["#{home}/gems/cuda_graph-#{CudaGraph::VERSION}/target", "#{folder}/own"]
             .map { |target| "#{target}/release/cuda_graph.so" }
      kept.each { |path| FileUtils.mkdir_p(File.dirname(path)) && FileUtils.touch(path) }
      build = 'Gem::Ext::Builder.new(Gem::Specification.find_by_name("cuda_graph")).build_extensions'
      run!(RbConfig.ruby, "-rrubygems/ext", "-e", build, with:)

      expect_no_build_files
      expect(kept).to all(satisfy { |path| File.file?(path) })
    end

    it "names all the tools that are missing, with their cures" do
      output, status = attempt(*install(source_gem), with: { "CARGO" => "#{folder}/cargo", "LIBCLANG_PATH" => folder })

      expect(status).not_to be_success
      expect(output).to include("cargo was not found: install Rust 1.", "libclang was not found", "libclang-dev")
    end

    it "refuses a libclang that cannot read this Ruby's headers" do
      config = File.binread("#{RbConfig::CONFIG["rubyarchhdrdir"]}/ruby/config.h")
      skip "any libclang reads this Ruby's headers" unless config.include?("HAVE_STDCKDINT_H")
      FileUtils.touch("#{folder}/libclang-14.so")

      expect(attempt(*install(source_gem), with: { "LIBCLANG_PATH" => folder }).first)
        .to include("libclang is version 14, and this Ruby's headers need 18")
    end

    it "says when Rust is too old" do
      File.write(cargo = File.join(folder, "cargo"), "#!/bin/sh\necho cargo 1.65.0\n", perm: 0o755)

      expect(attempt(*install(source_gem), with: { "CARGO" => cargo }).first).to include("cargo is version 1.65")
    end
  end

  describe "the precompiled gem" do
    it "runs the README's first example with no Rust" do
      run!(*install(native_gem(ruby_version)), with: without_rust)

      expect_readme_example(with: without_rust)
    end

    it "is refused by a Ruby newer than those that it holds" do
      expect(attempt(*install(native_gem("2.7", "3.0"))).first).to include("requires Ruby version >= 2.7, < 3.1.dev")
    end

    it "tells a Ruby between those that it holds to build from source" do
      run!(*install(native_gem("3.0", "9.0")))

      expect(attempt(RbConfig.ruby, "-e", 'require "cuda_graph"').first)
        .to include("precompiled for Ruby 3.0 and 9.0, not #{ruby_version}", "--platform ruby")
    end
  end
end
