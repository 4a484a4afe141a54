# frozen_string_literal: true

module CudaGraph
  VERSION = "0.2.0"
end
