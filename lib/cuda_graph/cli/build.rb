# frozen_string_literal: true

require "tempfile"
require_relative "compiling"
require_relative "libraries"

module CudaGraph
  module CLI
    # Compiles a source file to a cubin or to PTX, which then loads with no compiler.
    class Build < Compiling
      def initialize(arguments)
        @instances = []
        @output = nil
        super do |parser|
          parser.on("--instance NAME") { |name| @instances |= [Arguments.instance(name)] }
          parser.on("-o", "--output FILE") { |path| @output = Arguments.image(path) }
        end
        raise OptionParser::MissingArgument, "-o, such as -o kernels.cubin" unless @output

        check_one(@files, "file")
        check_one(@architectures, "card")
      end

      # The image is judged as loading will judge it, since a compiler may fall back to an earlier card.
      def run
        image = compile(*@files, *@architectures)
        preflight, kernels = judge([cubin? ? :binary : :ptx, @output, image, [], []], *@architectures)
        warn "cuda_graph: a template is built only for each --instance, such as 'sum<float>'" if kernels.empty?
        write(image) if preflight.checked?
        report(preflight, kernels)
      rescue ArgumentError => e
        raise Error, e.message
      end

      private

      def check_one(given, what)
        return if given.one?

        raise OptionParser::InvalidArgument, "#{given.join(" ")}; build takes one #{what} at a time"
      end

      def cubin? = File.extname(@output).casecmp?(".cubin")

      def compile(file, architecture)
        cuda_major = @driver&.first || Libraries.driver_major
        image, log = Native.program_build(input(file, architecture), @instances, cubin?, card(architecture), @driver,
                                          cuda_major)
        show_warnings(log)
        image
      end

      # A rename, so that a reader finds the old file or the new, and never a part.
      def write(image)
        path = File.realdirpath(@output)
        Tempfile.create(".cuda_graph", File.dirname(path), binmode: true) do |file|
          file.write(image)
          file.chmod(0o666 & ~File.umask)
          file.fsync
          File.rename(file.path, path)
        end
      rescue SystemCallError => e
        raise Error, "cannot write #{@output}: #{e.class.new.message}"
      end
    end
  end
end
