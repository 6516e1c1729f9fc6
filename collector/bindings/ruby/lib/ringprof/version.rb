# frozen_string_literal: true

module Ringprof
  VERSION = '0.1.0'
end
