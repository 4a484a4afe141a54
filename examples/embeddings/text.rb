# frozen_string_literal: true

module Embeddings
  # A file, a folder or a text that cannot be used.
  class Error < StandardError; end

  # Reads text files.
  module Text
    # UTF-8, or what its byte order mark says, with any line ends.
    def self.read(path)
      text = File.read(path, mode: "rb:BOM|UTF-8")
      is_whole = text.valid_encoding?
      text = text.scrub.encode(Encoding::UTF_8, universal_newline: true)
      bad = text.index(is_whole ? "\0" : /[\0\uFFFD]/)
      raise Error, "#{path}:#{text[0, bad].count("\n") + 1}: this is not UTF-8 text; save the file as UTF-8" if bad

      text
    end
  end
end
