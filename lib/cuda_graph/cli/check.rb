# frozen_string_literal: true

require_relative "arguments"

module CudaGraph
  module CLI
    # Judges files for cards that need not be here. It starts no back end.
    class Check
      def initialize(arguments)
        split = arguments.index("--") || arguments.size
        @options = arguments.drop(split + 1)
        @architectures = []
        @driver = nil
        @compiler = :nvrtc
        @files = parser.parse(arguments.take(split))
        raise OptionParser::MissingArgument, "FILE" if @files.empty?
        raise OptionParser::MissingArgument, "--arch, such as --arch sm_90" if @architectures.empty?
      end

      # It goes on after a failure, to report them all.
      def run = @files.product(@architectures).map { |file, architecture| check(file, architecture) }.all?

      private

      def parser
        OptionParser.new do |parser|
          parser.on("--arch LIST") { |list| @architectures |= Arguments.architectures(list) }
          parser.on("--driver X.Y") { |text| @driver = Arguments.driver(text) }
          parser.on("--nvcc") { @compiler = :nvcc }
        end
      end

      # A suffix is no part of a card's name, but asks that source be compiled for it.
      def check(file, architecture)
        card = architecture.sub(/[af]\z/, "")
        options = card == architecture ? @options : [*@options, "-arch=#{architecture}"]
        input = ProgramInput.from_file(file, options:, headers: {}, compiler: @compiler)
        verdict, kernels, log = Native.program_check(input, card, @driver)
        warn log unless log.strip.empty?
        report(Preflight.__send__(:new, *verdict), kernels)
      rescue Error, ArgumentError, SystemCallError => e
        warn "FAILED for #{architecture}: #{e.message}"
        false
      end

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
