# frozen_string_literal: true

require_relative "matrix_market/reader"
require_relative "matrix_market/text"

module ConjugateGradient
  # Reads the Matrix Market exchange format: coordinate or array, real or integer, general or symmetric.
  module MatrixMarket
    # @raise [Error] naming the cause and the line, if the file cannot be used
    def self.read(path) = Reader.new(Text.read(path)).read
  end
end
