# frozen_string_literal: true

module CudaGraph
  module CLI
    # The values that options take. One that is misspelt raises, with an example.
    module Arguments
      ARCHITECTURES = /\Asm_[1-9]\d\d?[af]?(?:,sm_[1-9]\d\d?[af]?)*\z/
      DRIVER = /\A1[2-9]\.\d\d?\z/
      INSTANCE = /\A[^[:cntrl:]]*\w[^[:cntrl:]]*\z/
      IMAGE = /.\.(?:cubin|ptx)\z/i

      class << self
        def architectures(list) = checked(list, ARCHITECTURES, "sm_86 or sm_86,sm_90").split(",")

        def driver(text) = checked(text, DRIVER, "12.8 for CUDA 12.8").split(".").map(&:to_i)

        def instance(name) = checked(name, INSTANCE, "'sum<float>'")

        def image(path) = checked(path, IMAGE, "kernels.cubin or kernels.ptx")

        private

        def checked(text, pattern, example)
          raise OptionParser::InvalidArgument, "#{text}; write it like #{example}" unless pattern.match?(text)

          text
        end
      end
    end
  end
end
