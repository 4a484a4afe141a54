// For headers whose whole content is built in.
