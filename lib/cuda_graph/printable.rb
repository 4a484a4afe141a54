# frozen_string_literal: true

module CudaGraph
  # Makes a user's text safe to show.
  module Printable
    # What moves a terminal's cursor, breaks a line, or reverses the text after it.
    CONTROLS = /[[:cntrl:]\u2028\u2029\u202A-\u202E\u2066-\u2069]/

    # One line of valid UTF-8, with control characters written as Ruby would escape them.
    def self.line(text) = utf8(text).gsub(CONTROLS) { |character| character.dump[1..-2] }

    # The same, but for its line breaks.
    def self.lines(text) = utf8(text).split(/\R/).map { |part| line(part) }

    def self.utf8(text) = text.encode(Encoding::UTF_8, invalid: :replace, undef: :replace).scrub
    private_class_method :utf8
  end
  private_constant :Printable
end
