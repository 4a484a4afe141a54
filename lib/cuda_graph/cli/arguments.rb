# frozen_string_literal: true

module CudaGraph
  module CLI
    # The values that options take. One that is misspelt raises, with an example.
    module Arguments
      ARCHITECTURES = /\Asm_[1-9]\d\d?[af]?(?:,sm_[1-9]\d\d?[af]?)*\z/
      DRIVER = /\A1[2-9]\.\d\d?\z/

      class << self
        def architectures(list) = parts(list, ARCHITECTURES, ",", "sm_86 or sm_86,sm_90")

        def driver(text) = parts(text, DRIVER, ".", "12.8 for CUDA 12.8").map(&:to_i)

        private

        def parts(text, pattern, separator, example)
          raise OptionParser::InvalidArgument, "#{text}; write it like #{example}" unless pattern.match?(text)

          text.split(separator)
        end
      end
    end
  end
end
