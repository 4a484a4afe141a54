# frozen_string_literal: true

module CudaGraph
  # Checks the keywords that the extension does not see as they were given.
  module Keywords
    def self.check_flags(**flags)
      flags.each do |name, flag|
        raise TypeError, "#{name}: must be true or false, not #{flag.class}" if flag && flag != true
      end
    end

    def self.check_counts(**counts)
      counts.each do |name, count|
        raise TypeError, "#{name}: must be an Integer, not #{count.class}" unless count.is_a?(Integer)
        raise ArgumentError, "#{name}: must be at least 1, not #{count}" unless count.positive?
      end
    end
  end
  private_constant :Keywords
end
