# frozen_string_literal: true

require_relative "arguments"

module CudaGraph
  module CLI
    # The command line of a command that compiles for cards that need not be here. It starts no back end.
    class Compiling
      # The block adds the command's own options to the parser.
      def initialize(arguments, &block)
        split = arguments.index("--") || arguments.size
        @options = arguments.drop(split + 1)
        @architectures = []
        @driver = nil
        @compiler = :nvrtc
        @files = parser(&block).parse(arguments.take(split))
        raise OptionParser::MissingArgument, "FILE" if @files.empty?
        raise OptionParser::MissingArgument, "--arch, such as --arch sm_90" if @architectures.empty?
      end

      private

      def parser
        OptionParser.new do |parser|
          parser.on("--arch LIST") { |list| @architectures |= Arguments.architectures(list) }
          parser.on("--driver X.Y") { |text| @driver = Arguments.driver(text) }
          parser.on("--nvcc") { @compiler = :nvcc }
          yield parser if block_given?
        end
      end

      # A suffix is no part of a card's name, but asks that source be compiled for it.
      def card(architecture) = architecture.sub(/[af]\z/, "")

      def input(file, architecture)
        options = card(architecture) == architecture ? @options : [*@options, "-arch=#{architecture}"]
        ProgramInput.from_file(file, options:, headers: {}, compiler: @compiler)
      end

      # The preflight, and the names of the kernels.
      def judge(input, architecture)
        verdict, kernels, log = Native.program_check(input, card(architecture), @driver)
        show_warnings(log)
        [Preflight.__send__(:new, *verdict), kernels]
      end

      def show_warnings(log) = (warn log unless log.strip.empty?)

      def report(preflight, kernels)
        if preflight.checked?
          puts "ok: #{preflight} (#{kernels.empty? ? "no kernels" : kernels.join(", ")})"
        else
          warn "FAILED: #{preflight}"
        end
        preflight.checked?
      end
    end
  end
end
