# frozen_string_literal: true

require_relative "../../examples/embeddings/encoder"
require_relative "embeddings/tiny_model"
require_relative "support/scripts"

RSpec.describe "examples/embeddings.rb" do
  include Images
  include Scripts

  let(:model) { TinyModel.new }
  let(:tokenizer) { Embeddings::Tokenizer.new(TinyModel::VOCABULARY) }

  before { model.write(folder) }

  def expected(text) = model.embed(tokenizer.ids(text, limit: TinyModel::POSITIONS))

  def refuse(message) = raise_error(Embeddings::Error, message)

  it "gives several threads the vectors of plain Ruby, in each bucket and whatever came before" do
    encoder = Embeddings::Encoder.new(folder, copies: 2)
    texts = ["the moons " * 50, "bread, " * 7, "", "bread, " * 8, "the café!"]
    found = [texts, texts.reverse].map { |order| Thread.new { order.to_h { [_1, encoder.embed(_1)] } } }.map(&:value)
    texts.each do |text|
      close = expected(text).map { |value| be_within(1e-5).of(value) }
      expect(found.map { |vectors| vectors[text] }).to all(match(close))
    end
    expect(encoder.profile.by(:section).keys).to include("embed", "attention", "feed-forward", "pool")
  end

  it "ranks the lines of a file for a query, in any locale" do
    documents = ["the moon", "café", "中文 bread!"]
    scores = documents.map { |text| expected(text).zip(expected("CAFÉ")).sum { |a, b| a * b } }
    path = file("lines.txt", "\uFEFF#{documents.join("\r\n\r\n")}")
    outcome = run_script("examples/embeddings.rb", folder, path, "CAFÉ", env: { "LC_ALL" => "C" })
    shown = outcome.out.force_encoding("UTF-8").scan(/^ +(\S+)  (.*)$/).map { |score, text| [Float(score), text] }

    expect(outcome).to have_attributes(status: 0, err: "")
    expect(scores.map { |score| score.round(2) }.uniq.length).to eq(3)
    expect(outcome.field("time")).to match(/\A([a-z-]+ \d+%(, |\z))+\z/).and include("attention")
    expect(shown).to match(scores.zip(documents).max(3).map { |score, text| [be_within(6e-4).of(score), text] })
  end

  it "says in one line that a folder is not a model's" do
    File.delete("#{folder}/vocab.txt")
    expect(run_script("examples/embeddings.rb", folder))
      .to have_attributes(status: 1, err: "embeddings: #{folder} is not a model's folder: it has no vocab.txt\n")
  end

  it "splits text as BERT does" do
    { "CAFÉ,the\tmoons!" => "cafe , the moon ##s !", "中文$un\u00ADknown" => "中 文 $ un ##know ##n", " \n" => "",
      "moonx [MASK] moon#{"s" * 97}" => "[UNK] [MASK] [UNK]", "the " * 99 => "the " * 8 }.each do |text, tokens|
      expect(TinyModel::VOCABULARY.values_at(*tokenizer.ids(text, limit: 10))).to eq(["[CLS]", *tokens.split, "[SEP]"])
    end
    expect { tokenizer.ids("caf\xE9", limit: 10) }.to refuse(/"caf\\xE9" is not valid UTF-8/)
  end

  it "reads text as editors save it, or names the line that it cannot" do
    ["\uFEFFé\r\nb\r\n", "é\rb\r", "\uFEFFé\r\nb\r\n".encode("UTF-16LE")].each do |text|
      expect(Embeddings::Text.read(file("k.txt", text))).to eq("é\nb\n")
    end
    { "a\ncaf\xE9" => 2, "a\nb".encode("UTF-16LE") => 1 }.each do |text, line|
      expect { Embeddings::Text.read(file("k.txt", text)) }.to refuse(/k.txt:#{line}: this is not UTF-8/)
    end
  end

  it "names what is wrong with a model" do
    config = ->(**changes) { ["config.json", TinyModel::CONFIG.merge(changes).to_json] }
    { config[model_type: "mpnet"] => /model_type: "mpnet", but the example needs "bert"/,
      config[hidden_size: nil] => /positive Integer for hidden_size/, config[hidden_size: 18] => /sizes in config.json/,
      config[num_attention_heads: 5] => /5 heads/, ["config.json", "<html>"] => /not a JSON object/,
      ["vocab.txt", "a\nb"] => /lacks \[PAD\]/, ["vocab.txt", (TinyModel::VOCABULARY * 2).join("\n")] => /different/ }
      .each do |(name, text), message|
      file(name, text)
      expect { Embeddings::Model.new(folder) }.to refuse(message)
      model.write(folder)
    end
    model.write(folder, dtype: :float16)
    expect { Embeddings::Model.new(folder) }.to refuse(/is float16/)
    file("model.safetensors", "version 1\nsize 90868376\n")
    expect { Embeddings::Model.new(folder) }.to raise_error(CudaGraph::FormatError, /model.safetensors/)
  end
end
