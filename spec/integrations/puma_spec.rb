# frozen_string_literal: true

require "fileutils"
require "net/http"

RSpec.describe "The service of docs/serving.md, under Puma", :subprocess do
  include Images

  before do
    skip "needs the puma gem" if Gem.find_files("puma.rb").empty?
    FileUtils.mkdir(File.join(folder, "config"))
    page = File.read(File.join(Helpers::ROOT, "docs/serving.md"), encoding: "UTF-8")
    page.scan(/^```\w+\n# (\S+)\n(.*?)^```/m) { |name, text| file(name, text) }
  end

  def edit(name) = file(name, yield(File.read(File.join(folder, name))))

  # Yields once both workers take requests. The port is one that the system chose.
  def serving
    env = { "CUDA_GRAPH_BACKEND" => CudaGraph.backend.name, "RACK_ENV" => "development", "APP_ENV" => nil }
    command = [RbConfig.ruby, "-I#{Helpers::ROOT}/lib", Gem.bin_path("puma", "puma"), "-b", "tcp://127.0.0.1:0"]
    IO.popen(env, command, chdir: folder, err: %i[child out]) do |puma|
      @puma = puma
      @port = Integer(logged(/Listening on .*:(\d+)/))
      2.times { logged(/PID: (\d+)\) booted/) }
      yield
    ensure
      Process.kill(:TERM, puma.pid)
      puma.read
    end
  end

  def logged(pattern)
    log = +""
    log << (@puma.gets || raise("Puma ended:\n#{log}")) until log.match?(pattern)
    log[pattern, 1]
  end

  def get(query) = Net::HTTP.start("127.0.0.1", @port, nil) { |http| http.get("/?#{query}") }

  it "answers requests of each bucket at once, refuses bad ones, and outlives a fault" do
    edit("squares.rb") { |text| text.sub("x[i] *=", "x[x[i] == -1 ? 1 << 30 : i] *=") }
    requests = [1, 16, 17, 300].product([0, 1, 2]).map { |length, first| [*first...first + length] }
    serving do
      answers = requests.map { |values| Thread.new { get(values.join(",")).body } }.map(&:value)
      expect(answers).to eq(requests.map { |values| "[#{values.map { |value| value**2.0 }.join(",")}]" })
      expect(["two", "1," * 4097, "1e30", "-1"].map { |query| get(query).code }).to eq(%w[400 400 400 500])
      logged(/PID: (\d+)\) booted/)
      expect(Array.new(4) { get("3,4").body }).to all(eq("[9.0,16.0]"))
    end
  end

  it "names the cause if a device was used while the app loaded" do
    edit("config.ru") { |text| "#{text}CudaGraph::Buffer.new(1)\n" }
    serving { expect(get("2")).to have_attributes(code: "500", body: /fork.*\(CudaGraph::ForkError\)/) }
  end
end
