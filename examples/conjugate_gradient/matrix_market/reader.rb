# frozen_string_literal: true

require "stringio"
require_relative "../error"
require_relative "../sparse_matrix"
require_relative "banner"
require_relative "number"

module ConjugateGradient
  module MatrixMarket
    # One pass over a file's text. Nothing is allocated on the word of the size line, which may be wrong.
    class Reader
      # The kernels index with an int.
      MAX_SIZE = (2**31) - 1

      def initialize(text)
        @input = StringIO.new(text)
      end

      def read
        @banner = Banner.new(first_line)
        read_size
        @banner.coordinate? ? read_coordinates : read_array
        raise Error, "too many entries: the size line promises only #{@promised}" if next_words

        @banner.symmetric? ? @matrix.mirror! : @matrix
      rescue Error => e
        raise Error, "line #{[@input.lineno, 1].max}: #{e.message}"
      end

      private

      def first_line = @input.each_line.find { |line| line.match?(/\S/) } || raise(Error, "the file is empty")

      # The words of the next line that has any outside a comment, or nil at the end.
      def next_words
        while (line = @input.gets)
          words = (line.include?("%") ? line.partition("%").first : line).split
          return words unless words.empty?
        end
      end

      def read_size
        words = next_words or raise Error, "the file is truncated: it ends before its size line"
        names = @banner.coordinate? ? %w[rows columns entries] : %w[rows columns]
        rows, columns, entries = expect(words, names).zip(names).map { |word, name| size(word, name) }
        check_shape(rows, columns)
        @matrix = SparseMatrix.new(rows, columns)
        @promised = entries || array_length(rows, columns)
        @found = 0
      end

      def check_shape(rows, columns)
        raise Error, "the matrix is empty: it is #{rows} by #{columns}" if rows.zero? || columns.zero?
        return if rows == columns || !@banner.symmetric?

        raise Error, "the banner says symmetric, but the matrix is not square: it is #{rows} by #{columns}"
      end

      def size(word, name)
        count = Number.whole(word, "the number of #{name}")
        return count if count.between?(0, MAX_SIZE)

        raise Error, "the number of #{name} must be between 0 and #{MAX_SIZE}, not #{Number.quote(word)}"
      end

      def array_length(rows, columns) = @banner.symmetric? ? rows * (rows + 1) / 2 : rows * columns

      def read_coordinates
        names = %w[row column value]
        @promised.times do
          row, column, word = next_entry(names)
          add(index(row, "row", @matrix.row_count), index(column, "column", @matrix.column_count), value(word))
        end
      end

      # Column by column; of a symmetric matrix, only the lower triangle.
      def read_array
        @matrix.column_count.times do |column|
          (@banner.symmetric? ? column : 0).upto(@matrix.row_count - 1) do |row|
            entry = value(next_entry(%w[value]).first)
            add(row, column, entry) unless entry.zero?
          end
        end
      end

      def next_entry(names)
        words = next_words or raise Error, "the file is truncated: it ends after #{@found} of #{@promised} entries"
        @found += 1
        expect(words, names)
      end

      def expect(words, names)
        return words if words.length == names.length

        hint = @input.eof? && words.length < names.length ? "the file may be truncated" : "separated by spaces"
        raise Error, "expected \"#{names.join(" ")}\" (#{hint}), found #{Number.quote(words.join(" "))}"
      end

      def index(word, name, count)
        position = Number.whole(word, "an index")
        return position - 1 if position.between?(1, count)

        raise Error, "#{name} #{Number.quote(word)} is out of range: indices run from 1 to #{count}"
      end

      def value(word) = @banner.integer? ? Number.whole(word, "a value in an integer file").to_f : Number.real(word)

      # Mirroring both triangles would double them, and there is no telling whether that is meant.
      def add(row, column, value)
        if @banner.symmetric? && row != column && @matrix.stored?(column, row)
          raise Error, "a symmetric file must not give both triangles, but this has (#{row + 1}, #{column + 1}) " \
                       "and (#{column + 1}, #{row + 1}); remove one triangle, or change the banner to general"
        end

        sum = @matrix.add(row, column, value)
        raise Error, "the entries at (#{row + 1}, #{column + 1}) add up to more than float64 holds" unless sum.finite?
      end
    end
  end
end
