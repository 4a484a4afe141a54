# frozen_string_literal: true

require_relative "../../examples/embeddings/encoder"

RSpec.describe "examples/embeddings.rb with all-MiniLM-L6-v2" do
  sentences = ["Knead the dough, then let it rise.", "",
               "Héloïse ordered crème brûlée in 東京, and paid $12.50 (far too much!).",
               "Jupiter has dozens of moons, and the bank raised its interest rates. " * 20]
  awkward = [" \t\r\n", "ÅNGSTRÖM naïve nai\u0308ve İstanbul ΟΔΥΣΣΕΥΣ Straße ﬁne", "don't—stop…“now”¿qué? a+b=c^2|~`_`",
             "日本語のテキスト、中文字。한국어 ｆｕｌｌ 𠀀", "हिन्दी العربية ไทย Привет", "🙂 snow☃man xyzzyqq\u{10FFFF}",
             "zero\u200Bwidth soft\u00ADhyphen no\u00A0break form\ffeed nul\0byte \uFEFFmark a\u2028b \uFFFD",
             "[CLS]a[MASK] [mask] [unused1]", "a" * 100, "a" * 101, "unaffable " * 500, "中" * 1000]
  # Less those that depend on the version of Unicode: the newer ones, and two letters that have become marks.
  characters = [*0..0x3100].pack("U*").scan(/[\p{Age=8.0}&&[^\u1885\u1886]]/)
  texts = sentences + awkward + characters.each_slice(50).map { |some| some.map { |one| "a#{one}b" }.join(" ") }

  before(:context) do
    env = { "PYTHONPATH" => File.join(Helpers::ROOT, "tmp/python") }
    request = { tokenize: texts, embed: sentences }.to_json
    out, err, status = Open3.capture3(env, "python3", "#{__dir__}/embeddings/reference.py", stdin_data: request)
    raise err unless status.success?

    @reference = JSON.parse(out)
    skip "needs the model, and the Python packages of bin/test: #{@reference["missing"]}" if @reference["missing"]
  rescue Errno::ENOENT
    skip "needs python3"
  end

  it "has the tokens of Hugging Face's tokenizer" do
    tokenizer = Embeddings::Tokenizer.new(Embeddings::Text.read("#{@reference["folder"]}/vocab.txt").split("\n"))
    texts.zip(@reference["ids"]) { |text, ids| expect([text, tokenizer.ids(text, limit: 256)]).to eq([text, ids]) }
  end

  it "has the vectors of onnxruntime, to 1e-5" do
    encoder = Embeddings::Encoder.new(@reference["folder"], copies: 2)
    vectors = sentences.map { |text| Thread.new { encoder.embed(text) } }.map(&:value)
    expect(vectors.flatten.zip(@reference["vectors"].flatten).map { |ours, theirs| (ours - theirs).abs })
      .to all(be < 1e-5).and have_attributes(length: 384 * sentences.length)
  end
end
