# frozen_string_literal: true

RSpec.describe "Files as people save and name them" do
  include Images

  let(:source) { Images::ANSWER }

  it "takes source and headers in any encoding, and a name in any script" do
    text = %(\uFEFF// größe\r\n#include "h"\r\n#{source})
    [text, text.encode("UTF-16BE"), text[1..].encode("ISO-8859-1")].each do |encoded|
      expect(answer_of(CudaGraph.compile(encoded, name: "größe 名.cu", headers: { "h" => encoded[0, 9] }))).to eq(42)
    end
  end

  it "loads from a folder with an awkward name" do
    file("ä b,\"c/value.h", "#define VALUE 42\r\n")
    path = file("ä b,\"c/k.cu", %(#include "value.h"\n#{source.sub("42", "VALUE")}))
    expect(answer_of(CudaGraph.load(path))).to eq(42)
  end

  it "includes files that have a BOM or are UTF-16, once each, with the files beside them" do
    file("deep/a.h", %(\uFEFF#pragma once\r\n#include "b.h"\r\nconstexpr int a = b * c;\r\n))
    file("deep/b.h", %(\uFEFF#include "c.h"\r\nconstexpr int b = 6; // größe).encode("UTF-16LE"))
    file("deep/c.h", "constexpr int c = 7;")
    path = file("k.cu", %(#include "deep/a.h"\n#include "#{folder}/deep/a.h"\n#{source.sub("42", "a")}))
    expect(answer_of(CudaGraph.load(path))).to eq(42)
  end

  %w[UTF-8 UTF-16LE UTF-16BE UTF-32LE].product(%W[\n \r\n \r]).each do |encoding, line_end|
    it "loads source and PTX in #{encoding} with a BOM and #{line_end.inspect}" do
      programs = { "k.CU" => source, "k.ptx" => ptx("sm_75") }.map do |name, text|
        CudaGraph.load(file(name, "\uFEFF// größe\n#{text}\n".gsub("\n", line_end).encode(encoding)))
      end
      expect(programs.map { |program| answer_of(program) }).to eq([42, 42])
    end
  end

  it "gives the assembler only ASCII, whatever is in the comments and file names of PTX" do
    program = CudaGraph.load(file("k.ptx", %(/* gr\xF6\xDFe */\n#{ptx("sm_75")}\n.file 9 "größe.cu" // 大\n)))
    expect(program.ptx).to be_ascii_only.and include('.file 9 "gr\303\266\303\237e.cu"')
    expect(answer_of(program)).to eq(42)
  end

  it "keeps the bytes of a string in a file that is not UTF-8" do
    path = file("k.cu", %(// gr\xF6\xDFe\r\n#{source.sub("42", '(unsigned char)"@"[0]').sub("@", "\xE9")}))
    expect(answer_of(CudaGraph.load(path))).to eq(0xE9)
  end

  it "names the cause for UTF-16 with no BOM" do
    { "k.cu" => source, "k.ptx" => ptx("sm_75") }.each do |name, text|
      outcome = command("check", file(name, text.encode("UTF-16LE")), "--arch", "sm_90")
      expect(outcome.err).to match(/\AFAILED.*#{name}.*UTF-16 with no byte order mark/m)
    end
  end

  it "names the cause for an included file that is UTF-32, or UTF-16 with no BOM" do
    path = file("k.cu", %(#include "h.h"\n))
    { "UTF-16LE" => "", "UTF-16BE" => "", "UTF-32LE" => "\uFEFF", "UTF-32BE" => "\uFEFF" }.each do |encoding, mark|
      file("h.h", "#{mark}// h\n".encode(encoding))
      expect { CudaGraph.load(path) }.to raise_error(/UTF-32, or UTF-16 with no byte order mark/)
    end
  end

  describe "CR line ends" do
    it "are read in a String, in headers given as text, and in included files" do
      file("deep/a.h", %(// a\r#include "b.h"\rconstexpr int a = b;\r))
      file("deep/b.h", "// b\r#define b \\\r  6\r")
      text = %(// k\r#include <deep/a.h>\r#include "c.h"\r#{source.sub("42", "a * c")})
      program = CudaGraph.compile(text, options: ["-I#{folder}"], headers: { "c.h" => "// c\r#define c 7" })
      expect(answer_of(program)).to eq(42)
    end

    it "count as lines in an error" do
      expect { CudaGraph.load(file("k.cu", "// k\r\r__global__ void k() { oops; }")) }
        .to raise_error(CudaGraph::CompileError, /k.cu\(3\).*oops/)
    end

    it "are refused in a header that shares its name with another" do
      %w[one two].each { |name| file("#{name}/all.h", %(#include "v.h"\n)) }
      file("one/v.h", "// one\r#define ONE\r")
      file("two/v.h", "#define TWO\n")
      expect { CudaGraph.load(file("k.cu", %(#include "one/all.h"\n#include "two/all.h"\n))) }
        .to raise_error(CudaGraph::CompileError, %r{one/v.h has CR line ends.*save it with LF})
    end
  end

  %w[C C.UTF-8].product(["é", "\xE9"]).each do |locale, letter|
    describe "relative paths with #{letter.b.inspect} in them, under LC_ALL=#{locale}" do
      let(:env) { { "LC_ALL" => locale, "CUDA_GRAPH_CACHE" => "cach#{letter}" } }
      let(:folder) { File.join(top, "donn#{letter}es") }
      let(:top) { File.realpath(Dir.mktmpdir) }

      before do
        file("sourc#{letter}/#{letter}.cu", %(#include "a.h"\n#include <b.h>\n#{source.sub("42", "A * B")}))
        file("sourc#{letter}/a.h", "// a\r#define A 6\r")
        file("includ#{letter}/b.h", "#define B 7\n")
        file("#{letter}.ptx", ptx("sm_75"))
      end

      after { FileUtils.rm_rf(top) }

      it "serve check as source, PTX, include path and cache" do
        outcome = command("check", "sourc#{letter}/#{letter}.cu", "#{letter}.ptx", "no#{letter}.cu", "k.#{letter}",
                          "--arch", "sm_90", "--", "-Iinclud#{letter}", env:)
        expect(outcome.out.b.lines).to match([/\Aok: .*\.cu: .*\(answer\)/, /\Aok: .*\.ptx: .*\(answer\)/])
        expect(outcome.err.b.lines).to match([/\AFAILED.*No such file/, /\AFAILED.*must end in .cu/])
        expect(Dir.children("#{folder}/cach#{letter}").size).to eq(1)
      end

      it "serve doctor as the cache" do
        expect(command("doctor", env:).out.b).to include("cache       cach#{letter}\n".b, "All is well.")
      end

      it "serve a script that loads a file and draws a graph" do
        file("sourc#{letter}/b.h", "#define B 7\n")
        file("#{letter}.rb", <<~RUBY)
          kernel = CudaGraph.load(#{"sourc#{letter}/#{letter}.cu".dump})[:answer]
          x = CudaGraph::Buffer.new(1, dtype: :int32)
          graph = CudaGraph::Graph.capture(name: "größe") { kernel.launch(x, threads: 1, label: "größe") }
          graph.instantiate.run
          p x[0], [graph.to_dot, graph.to_mermaid].map { |picture| picture.b.include?(".rb:3") }
        RUBY
        script = %(require "cuda_graph"; load File.join(Dir.pwd.b, #{"#{letter}.rb".dump}.b).force_encoding("UTF-8"))
        expect(Dir.chdir(folder) { output_of(script, prelude: false, env:) }).to eq("42\n[true, true]\n")
      end
    end
  end
end
