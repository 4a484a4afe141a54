# frozen_string_literal: true

require_relative "text"

module Embeddings
  # BERT's uncased WordPiece, as Hugging Face's tokenizers library does it.
  class Tokenizer
    SPECIAL = %w[[PAD] [UNK] [CLS] [SEP] [MASK]].freeze
    # That library drops only the controls and marks that Unicode 8 had.
    DROPPED = /[\p{Cc}\p{Cf}\p{Co}\p{Mn}\uFFFD&&\p{Age=8.0}]/
    # Each of these is a word by itself: ASCII's symbols, all punctuation, and the CJK ideographs.
    ALONE = '$+<=>^`|~\p{P}\u3400-\u4DBF\u4E00-\u9FFF\uF900-\uFAFF\u{20000}-\u{2A6DF}' \
            '\u{2A700}-\u{2B81F}\u{2B920}-\u{2CEAF}\u{2F800}-\u{2FA1F}'
    WORD = /[#{ALONE}]|[^#{ALONE}\p{Z}]+/
    LONGEST_WORD = 100

    # @param vocabulary [Array<String>] the tokens, in the order of their ids
    def initialize(vocabulary)
      @ids = vocabulary.each_with_index.to_h
      missing = SPECIAL - vocabulary
      raise Error, "the vocabulary lacks #{missing.join(", ")}, so it is not BERT's" if missing.any?
    end

    # At most `limit` ids, from [CLS] to [SEP]. It stops reading when it has enough.
    def ids(text, limit:)
      raise Error, "#{text[0, 40].dump} is not valid #{text.encoding}" unless text.valid_encoding?

      runs = text.encode(Encoding::UTF_8).enum_for(:scan, /[^ \t\r\n]+/).lazy
      tokens = runs.flat_map { |run| words(run) }.flat_map { |word| pieces(word) }.first(limit - 2)
      ["[CLS]", *tokens, "[SEP]"].map { |token| @ids.fetch(token) }
    end

    private

    def words(run)
      run.split(/(#{Regexp.union(SPECIAL)})/o).flat_map { |part| SPECIAL.include?(part) ? part : fold(part).scan(WORD) }
    end

    # Lower case, without accents or control characters.
    def fold(text) = text.gsub(/[^[:ascii:]]/) { |letter| letter.unicode_normalize(:nfd) }.gsub(DROPPED, "").downcase

    # The longest known beginning, again and again. A word that cannot be spelt so is unknown as a whole.
    def pieces(word)
      return ["[UNK]"] if word.length > LONGEST_WORD

      found = []
      until word.empty?
        mark = found.empty? ? "" : "##"
        length = word.length.downto(1).find { |n| @ids.key?(mark + word[0, n]) } or return ["[UNK]"]
        found << (mark + word[0, length])
        word = word[length..]
      end
      found
    end
  end
end
