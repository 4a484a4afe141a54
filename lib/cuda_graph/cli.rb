# frozen_string_literal: true

require "optparse"
require_relative "../cuda_graph"
require_relative "cli/build"
require_relative "cli/check"
require_relative "cli/doctor"
require_relative "cli/setup"

module CudaGraph
  # The `cuda_graph` command. It exits with 1 for a failure, and with 2 for a command line that makes no sense.
  module CLI
    USAGE = <<~TEXT
      Usage: cuda_graph COMMAND

        doctor            show the driver, cards and libraries, and try a capture and a replay
        setup             fetch NVRTC and CUDA's headers, unless ones that suit the cards are installed
          --arch sm_XY      for this card instead of those here; give several with commas
          --cublas          and cuBLAS, which gemm needs on a GPU
          --nccl            and NCCL, which a Communicator needs on a GPU
          --nvcc            and nvcc, which compiles whole programs
          --curand          and cuRAND, for curand_kernel.h
        check FILE...     compile or read each .cu, .ptx, .cubin or .fatbin, and judge it for a card, with no GPU
          --arch sm_XY      the card; give several with commas
          --driver X.Y      the CUDA version that its driver supports
          --nvcc            compile with nvcc, so that a .cu may have host code
          -- OPTION...      the compiler's options, such as -DSIZE=4
        build FILE        compile a .cu to a file that loads with no compiler; it takes the options of check, and
          -o OUT            the .cubin or .ptx to write
          --instance NAME   an instance of a template to include, such as 'sum<float>'; give it once for each
        version           print the gem's version
    TEXT

    class << self
      # Returns the exit status. Arguments are taken as bytes, since a path need not be text in the locale's encoding.
      def run(arguments)
        dispatch(arguments.map(&:b)) ? 0 : 1
      rescue OptionParser::ParseError => e
        warn "cuda_graph: #{e.message}\n\n#{USAGE}"
        2
      rescue Error, SystemCallError => e
        warn "cuda_graph: #{e.message}"
        1
      end

      private

      def dispatch(arguments)
        case arguments
        in ["help"] | [*, "--help" | "-h"] then say(USAGE)
        in ["version" | "--version"] then say(VERSION)
        in ["doctor"] then Doctor.new.run
        in ["setup", *rest] then Setup.new(rest).run
        in ["check", *rest] then Check.new(rest).run
        in ["build", *rest] then Build.new(rest).run
        in [] then raise OptionParser::MissingArgument, "COMMAND"
        else raise OptionParser::InvalidArgument, arguments.join(" ")
        end
      end

      def say(text)
        puts text
        true
      end
    end
  end
  private_constant :CLI
end
