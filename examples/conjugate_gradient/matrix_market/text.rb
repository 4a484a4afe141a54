# frozen_string_literal: true

require_relative "../error"

module ConjugateGradient
  module MatrixMarket
    # A file's text, as UTF-8 with plain line ends.
    module Text
      COMPRESSED = /\A(\x1F\x8B|PK\x03\x04|BZh|\xFD7zXZ|\x28\xB5\x2F\xFD)/n

      class << self
        # Bytes that are not UTF-8 become U+FFFD: harmless in a comment, and an error in a number.
        def read(path)
          text = File.read(path, mode: "rt:BOM|UTF-8:UTF-8")
          check(text.byteslice(0, 8).b)
          tidy(text.scrub)
        rescue EncodingError => e
          raise Error, "the file is not in the encoding that its byte order mark names: #{e.message}"
        rescue SystemCallError => e
          raise Error, "cannot read the file: #{e.class.new.message}"
        end

        private

        def check(start)
          raise Error, "the file is compressed; unpack it first" if COMPRESSED.match?(start)
          return unless start.include?("\0")

          raise Error, "the file has NUL bytes, so it is binary, or UTF-16 with no byte order mark; save it as UTF-8"
        end

        # DOS ends a file with Ctrl-Z. Text pasted from a page has no-break spaces and typeset minus signs.
        def tidy(text)
          text = text.delete_suffix("\x1A")
          text.ascii_only? ? text : text.tr("\u00A0\u2212", " -")
        end
      end
    end
  end
end
