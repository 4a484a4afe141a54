# frozen_string_literal: true

require "tempfile"
require_relative "../../../examples/conjugate_gradient/matrix_market"

RSpec.describe ConjugateGradient::MatrixMarket do
  def dense(text)
    matrix = Tempfile.create { |file| File.binwrite(file, text) && described_class.read(file.path) }
    Array.new(matrix.row_count) { |i| Array.new(matrix.column_count) { |j| matrix[i, j] } }
  end

  general = "%%MatrixMarket matrix coordinate real general\n"
  symmetric = "%%MatrixMarket matrix coordinate real symmetric\n"
  plain = "#{symmetric}2 2 3\n1 1 4\n2 1 -1\n2 2 3\n"

  {
    "a symmetric file's lower triangle" => plain,
    "a symmetric file's upper triangle" => plain.sub("2 1 -1", "1 2 -1"),
    "a general file in any order" => "#{general}2 2 4\n2 2 3\n1 2 -1\n1 1 4\n2 1 -1\n",
    "duplicates as their sum" => "#{symmetric}2 2 5\n1 1 1\n2 1 -3\n2 2 3\n1 1 3\n2 1 2\n",
    "an integer file" => plain.sub("real", "integer"),
    "a symmetric array" => "%%MatrixMarket matrix array real symmetric\n2 2\n4\n-1\n3\n",
    "comments and blank lines anywhere" => "\n#{plain.gsub("\n", " \n\n % note\n")}",
    "a comment after an entry" => plain.sub("1 1 4", "1 1 4 % 5"),
    "a comment in Latin-1" => plain.sub("\n", "\n% Universit\xE9\n"),
    "a banner in any case" => plain.swapcase,
    "CRLF" => plain.gsub("\n", "\r\n"),
    "CR" => plain.tr("\n", "\r"),
    "a last line with no end" => plain.chomp,
    "a closing Ctrl-Z" => "#{plain}\x1A",
    "tabs" => plain.tr(" ", "\t"),
    "no-break spaces and typeset minus signs" => plain.tr(" -", "\u00A0\u2212"),
    "indices written as floats" => plain.sub("2 1 -1", "2.0e+00 1.0 -1")
  }.each do |form, text|
    it("reads #{form}") { expect(dense(text)).to eq([[4, -1], [-1, 3]]) }
  end

  %w[UTF-8 UTF-16LE UTF-16BE UTF-32LE UTF-32BE].each do |encoding|
    it "reads #{encoding} with a byte order mark and any line ends" do
      texts = %W[\n \r\n \r].map { |line_end| "\uFEFF#{plain.gsub("\n", line_end)}".encode(encoding) }
      expect(texts.map { |text| dense(text) }).to all(eq([[4, -1], [-1, 3]]))
    end
  end

  it "reads a general array column by column" do
    expect(dense("%%MatrixMarket matrix array real general\n2 3\n1\n2\n3\n0\n5\n6\n")).to eq([[1, 3, 5], [2, 0, 6]])
  end

  {
    "1.5D+03" => 1500, "1.5d-1" => 0.15, "2Q2" => 200, ".5" => 0.5, "-.5E1" => -5, "5." => 5, "5.e3" => 5000,
    "+010" => 10, "1.5-120" => 1.5e-120
  }.each do |word, value|
    it("reads #{word} as #{value}") { expect(dense("#{general}1 1 1\n1 1 #{word}\n")).to eq([[value]]) }
  end

  {
    "an empty file" => ["", /line 1: the file is empty/],
    "a compressed file" => ["\x1F\x8B\x08", /compressed; unpack it/],
    "UTF-16 with no byte order mark" => [plain.encode("UTF-16LE"), /UTF-16 with no byte order mark; save it as UTF-8/],
    "UTF-16 that is cut short" => ["\uFEFF#{plain}".encode("UTF-16BE").b.chop, /byte order mark.*incomplete.*UTF-16BE/],
    "a file with no banner" => [plain.delete_prefix(symmetric), /line 1: expected a Matrix Market banner/],
    "a pattern file" => [plain.sub("real", "pattern"), /line 1: a pattern file .* no values/],
    "a complex file" => [plain.sub("real", "complex"), /line 1: the field must be .*, not "complex"/],
    "a skew-symmetric file" => [plain.sub("symmetric", "skew-symmetric"), /line 1: .* not "skew-symmetric"/],
    "a file with no size line" => [general, /line 1: .* ends before its size line/],
    "a size line with no count" => ["#{general}2 2\n1 1 1\n", /line 2: expected "rows columns entries"/],
    "a negative size" => ["#{general}-2 2 0\n", /line 2: the number of rows must be between/],
    "an absurd size" => ["#{general}2 99999999999 0\n", /line 2: the number of columns must be between/],
    "a matrix with no rows" => ["#{general}0 0 0\n", /line 2: the matrix is empty/],
    "an oblong symmetric matrix" => ["#{symmetric}2 3 0\n", /line 2: .* not square/],
    "too few entries" => [plain.delete_suffix("2 2 3\n"), /line 4: .* truncated: it ends after 2 of 3 entries/],
    "a huge array that is not there" => ["#{general.sub("coordinate", "array")}2000000000 2000000000\n1\n",
                                         /line 3: .* truncated/],
    "an entry that is cut short" => [plain.delete_suffix(" 3\n"), /line 5: .* may be truncated/],
    "too many entries" => ["#{plain}\n1 1 1\n", /line 7: too many entries/],
    "a fourth column" => [plain.sub("1 1 4", "1 1 4 2"), /line 3: expected "row column value"/],
    "an index of zero" => [plain.sub("1 1 4", "0 1 4"), /line 3: row "0" is out of range/],
    "an index past the end" => [plain.sub("1 1 4", "1 3 4"), /line 3: column "3" is out of range/],
    "a fractional index" => [plain.sub("1 1 4", "1.5 1 4"), /line 3: an index must be a whole number/],
    "a fraction in an integer file" => [plain.sub("real", "integer").sub("4", "4.5"), /line 3: .* whole number/],
    "both triangles of a symmetric file" => [plain.sub("2 2 3\n1 1 4", "2 2 3\n1 2 -1"), /line 4: .* both triangles/],
    "duplicates that overflow" => ["#{general}1 1 2\n1 1 1e308\n1 1 1e308\n", /line 4: .* more than float64/]
  }.each do |fault, (text, message)|
    it("refuses #{fault}") { expect { dense(text) }.to raise_error(ConjugateGradient::Error, message) }
  end

  {
    "NaN" => "not a finite number", "-Inf" => "not a finite number", "1,5" => "has a comma", "0x1F" => "not a number",
    "1_0" => "not a number", "1.5e" => "not a number", "." => "not a number", "1-2" => "not a number",
    "1e999" => "too large"
  }.each do |word, cause|
    it "refuses the value #{word}" do
      expect { dense("#{general}1 1 1\n1 1 #{word}\n") }
        .to raise_error(ConjugateGradient::Error, include("line 3", word, cause))
    end
  end
end
