<!-- What every arm shares: the table, light and cameras, and the classes of its shapes and servos. -->
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="implicitfast"/>
  <statistic center="0.4 0 0.27" extent="1"/>
  <visual>
    <global azimuth="115" elevation="-28"/>
    <headlight ambient="0.4 0.4 0.4" diffuse="0.45 0.45 0.45" specular="0 0 0"/>
  </visual>

  <default>
    <joint axis="0 0 1" armature="0.1" damping="0.5"/>
    <geom contype="0" conaffinity="0"/>
    <default class="cap"><geom type="cylinder" rgba="0.16 0.16 0.18 1"/></default>
    <default class="solid"><geom contype="1" conaffinity="1" friction="0.5"/></default>
    <default class="shoulder"><position kp="1500" kv="90" forcerange="-80 80"/></default>
    <default class="elbow"><position kp="1000" kv="60" forcerange="-40 40"/></default>
    <default class="wrist"><position kp="200" kv="10" forcerange="-9 9"/></default>
  </default>

  <worldbody>
    <light directional="true" dir="-0.3 0.2 -1" diffuse="0.4 0.4 0.4" specular="0 0 0"/>
    <camera name="overhead" pos="0.6 0 1.1" xyaxes="0 1 0 -1 0 0"/>
    <camera name="side" pos="0.45 -1.3 0.45" xyaxes="1 0 0 0 0.2 1"/>
    <geom name="table" class="solid" type="plane" size="1.5 1.5 0.1" rgba="0.82 0.78 0.7 1"/>
  </worldbody>
</mujoco>
